"""The same mTreeLSTM in other libraries."""
