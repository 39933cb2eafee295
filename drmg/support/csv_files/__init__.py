"""The one reader of users' CSV files and data frames, and the one writer. pandas is imported when a file is read."""
