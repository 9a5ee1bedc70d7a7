"""Lending machines to other labs, and borrowing theirs."""
