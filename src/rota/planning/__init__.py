"""From a draft and its layers of settings to a resolved job."""
