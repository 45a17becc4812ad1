"""Train a model: python train.py model=qgnn [data.path=FOLDER]. The same as `qtorch train`."""

from qtorch.cli.main import train_command

if __name__ == "__main__":
    train_command()
