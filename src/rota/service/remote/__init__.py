"""The server's side of runners on other hosts. Providers start at `office.PostOffice`."""
