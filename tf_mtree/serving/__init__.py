"""SavedModels for TF Serving, and the requests that they take."""
