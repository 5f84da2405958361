import numpy as np
from scipy.linalg import block_diag
from sklearn.preprocessing import KernelCenterer

from lightning_da.shallow.base import Domain
from lightning_da.shallow.layers import Layer, through
from lightning_da.shallow.subspace import Kernel, SubspaceAdapter, discrepancy_vectors, scatter, top_eigenvectors


class JGSA(SubspaceAdapter):
    """Joint geometrical and statistical alignment: one projection for each domain, kept close to the other.

    Zhang, Li and Ogunbona, "Joint Geometrical and Statistical Alignment for Visual Domain Adaptation", CVPR 2017.
    <https://arxiv.org/abs/1705.05498>

        maximise (μ · target variance + β · between-class scatter)
               / (MMD of means and class means + λ‖A − B‖² + β · within-class scatter + μ‖B‖²)

    A projects the source and B the target. It follows the authors' code.

    Deviation: a class with no target row is skipped.

    Args:
        n_components: The dimensions kept.
        closeness: λ.
        target_variance: μ.
        discrimination: β.
        max_iter: The most rounds. It stops earlier once the target's labels stay the same.
        kernel: "primal" takes memory linear in the rows. The kernels take its square.
        gamma: The "rbf" kernel is exp(−gamma · ‖u − v‖²).
    """

    def __init__(
        self,
        n_components: int = 30,
        closeness: float = 1.0,
        target_variance: float = 1.0,
        discrimination: float = 0.1,
        max_iter: int = 10,
        kernel: Kernel = "primal",
        gamma: float = 1.0,
    ) -> None:
        self.n_components, self.closeness, self.max_iter = n_components, closeness, max_iter
        self.target_variance, self.discrimination = target_variance, discrimination
        self.kernel, self.gamma = kernel, gamma

    def _side(self, rows: int) -> int:
        return 2 * super()._side(rows)

    def _solve(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        labels, m, n = self._nearest(source, target), len(source), len(target)
        phi = through(self._lifting(), np.concatenate([source, target]))
        self.centerer_ = None if self.kernel == "primal" else KernelCenterer().fit(phi)
        phi = phi if self.centerer_ is None else self.centerer_.transform(phi)
        source, target, width = phi[:m], phi[m:], phi.shape[1]
        # The norm of a projection, and the target's spread, as each form defines them.
        norm, spread = (np.eye(width), scatter(target)) if self.centerer_ is None else (phi, target.T @ target)

        lam, mu = self.closeness, self.target_variance
        within = sum(scatter(source[self.source_labels_ == label]) for label in range(len(self.classes_)))
        gain = block_diag(self.discrimination * (scatter(source) - within), mu * spread)
        fixed_cost = np.kron([[lam, -lam], [-lam, lam + mu]], norm)
        fixed_cost[:width, :width] += self.discrimination * within
        fixed_cost += 1e-9 * max(fixed_cost.diagonal().mean(), 1) * np.eye(2 * width)  # A kernel leaves it singular.
        # Beyond the rows' own rank come directions in which the two projections are opposed.
        rank = np.linalg.matrix_rank(phi - phi.mean(0)) if self.n_features_in_ < 4 * self.n_components else width
        count = min(self.n_components, max(rank // 2, len(self.classes_) - 1))
        for _ in range(self.max_iter):
            vectors = discrepancy_vectors(self.source_labels_, labels, n).tocsr()
            gaps = np.hstack([vectors[:m].T @ source, vectors[m:].T @ target])
            cost = fixed_cost + gaps.T @ gaps / (len(self.classes_) * (1 / m + 1 / n))
            both = top_eigenvectors(gain, cost, count)
            both = both / np.linalg.norm(both, axis=0)  # The published figures need this scale, not vᵀ·cost·v = 1.
            self.components_ = {"source": both[:width], "target": both[width:]}
            z_source = source @ both[:width]
            previous, labels = labels, self._nearest(z_source, target @ both[width:])
            if np.array_equal(previous, labels):
                break
        return z_source

    def _projection(self, domain: Domain) -> Layer:
        components = self.components_[domain]
        if self.centerer_ is None:
            return Layer(components, np.zeros(components.shape[1]))
        centred = components - components.mean(0)  # Centring the kernel is affine too.
        return Layer(centred, -self.centerer_.K_fit_rows_ @ centred)
