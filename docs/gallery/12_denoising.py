"""
Denoising an image
==================

Total variation is the sum of the lengths of an image's gradients. A penalty on it removes noise
and keeps edges.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage.restoration import denoise_tv_chambolle

import wellposed as wp

rows, columns = np.mgrid[:32, :32]
clean = 1.0 * (np.hypot(rows - 12, columns - 12) < 8) + 0.6 * ((rows > 20) & (columns > 16))
noisy = clean + 0.2 * np.random.default_rng(0).normal(size=clean.shape)


def cost(u):
    padded = np.pad(u, ((0, 1), (0, 1)), mode="edge")
    return ((u - noisy) ** 2).sum() / 2 + 0.2 * np.hypot(
        padded[1:, :-1] - u, padded[:-1, 1:] - u
    ).sum()


m = wp.Model("denoising")
m.minimize(cost(m.continuous("u", noisy.shape)))
s = m.solve()

# %%
# Check: scikit-image solves the same problem by Chambolle's method.
theirs = denoise_tv_chambolle(noisy, 0.2, eps=1e-12, max_num_iter=5000)
assert np.allclose(s["u"], theirs, atol=5e-3) and s.objective <= cost(theirs) + 1e-6

_, axes = plt.subplots(1, 2, figsize=(7, 3.6), layout="constrained")
for ax, image, title in zip(axes, (noisy, s["u"]), ("noisy", "denoised"), strict=True):
    ax.imshow(image, vmin=-0.2, vmax=1.2)
    ax.set(title=title, xticks=[], yticks=[])
