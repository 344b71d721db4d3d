"""A folder for PYTHONPATH, so that every Python process below a rank runs its sitecustomize."""

from pathlib import Path

FOLDER = str(Path(__file__).parent)
