"""From the tables that a study has to those that a model takes."""
