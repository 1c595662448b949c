"""SECA and SmoothGrad as a capable user would write them, each with its own imports."""

import numpy as np


def analyze(boxes, predictions):
    """Elements and their ANDs only, with the paper's test, and no page."""
    import pandas as pd
    from sklearn.tree import DecisionTreeClassifier

    from tests.support import concept_tables as peers

    boxes, predicted = pd.read_csv(boxes), pd.read_csv(predictions, index_col=0)["predicted_label"]
    table = (pd.crosstab(boxes["image"], boxes["element"]) > 0).loc[predicted.index]
    pairs = np.argwhere(np.triu(table.T.astype(np.float32) @ table.astype(np.float32), 1))
    cells = table.to_numpy()
    ands = pd.DataFrame(cells[:, pairs[:, 0]] & cells[:, pairs[:, 1]], table.index)
    peers.chi_square_loop(table.join(ands), predicted)
    peers.mlxtend_rules(table, predicted)
    DecisionTreeClassifier(max_depth=3).fit(table, predicted)


def captum_loop(folder, output, factory, batch):
    """On all cores. It writes each map and a plain overlay, and syncs nothing."""
    import torch
    from captum.attr import NoiseTunnel, Saliency
    from PIL import Image

    torch.manual_seed(0)
    module, files = factory().eval(), sorted(folder.iterdir())
    tunnel = NoiseTunnel(Saliency(module))
    output.mkdir()
    for start in range(0, len(files), batch):
        pictures = np.stack([Image.open(file) for file in files[start : start + batch]])
        images = torch.from_numpy(pictures).permute(0, 3, 1, 2).contiguous() / 255
        with torch.no_grad():
            labels = module(images).argmax(1).tolist()
        maps = tunnel.attribute(images, nt_samples=10, stdevs=0.05, target=labels).sum(1).numpy()
        for n, (picture, own) in enumerate(zip(pictures, maps, strict=True), start):
            np.save(output / f"{n}.npy", own)
            shown = picture * (own / own.max())[..., None]
            Image.fromarray(shown.astype(np.uint8)).save(output / f"{n}.jpg")
