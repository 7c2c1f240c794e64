"""What a run leaves: its files and its MLflow run. The only home of mlflow."""
