"""slow_train.py with its mistake fixed, as docs/tutorial.md describes."""

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

SAMPLES, FEATURES, HIDDEN, CLASSES = 1024, 512, 2048, 10


class Measurements(Dataset):
    def __init__(self) -> None:
        self.features = torch.randn(SAMPLES, FEATURES) * 5 + 20
        self.labels = self.features[:, :CLASSES].argmax(dim=1)
        self.features = (self.features - self.features.mean(dim=0)) / self.features.std(dim=0)

    def __len__(self) -> int:
        return SAMPLES

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        return self.features[index], self.labels[index]


def main() -> None:
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Linear(FEATURES, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, CLASSES)
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for features, labels in DataLoader(Measurements(), batch_size=32):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(features), labels)
        loss.backward()
        optimizer.step()
    print(f"loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
