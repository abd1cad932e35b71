"""The shell around `decide` for one partition: signed records in, chained decisions out."""
