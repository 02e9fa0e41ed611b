"""`curate review`: a local site on which people see every verdict, and overrule it."""
