"""Where the rows of a fit lie. Each kind gives the folds of `core.rows.Rows`."""
