"""The tables of the schema `contacts`, and what is done with each."""
