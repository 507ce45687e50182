"""Rows and columns: CSV, TSV and Parquet."""
