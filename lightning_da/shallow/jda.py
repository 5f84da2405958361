import numpy as np
from sklearn.preprocessing import normalize

from lightning_da.shallow.base import Domain
from lightning_da.shallow.layers import Layer, through
from lightning_da.shallow.subspace import Kernel, SubspaceAdapter, discrepancy_vectors, scatter, top_eigenvectors


class JDA(SubspaceAdapter):
    """Joint distribution adaptation: keep the variance, and bring the domains' means and class means together.

    Long, Wang, Ding, Sun and Yu, "Transfer Feature Learning with Joint Distribution Adaptation", ICCV 2013.
    <https://openaccess.thecvf.com/content_iccv_2013/html/Long_Transfer_Feature_Learning_2013_ICCV_paper.html>

        minimise tr(AᵀΦᵀMΦA) + λ‖A‖²  at unit variance of ΦA;  relabel the target;  repeat

    As in the authors' code, M weighs the domains' means by the number of classes and has unit norm, and both A's
    columns and the projected rows are scaled to unit length.

    Deviation: a class with no target row is skipped.

    Args:
        n_components: The dimensions kept.
        regularization: λ.
        max_iter: The most rounds. It stops earlier once the target's labels stay the same.
        kernel: "primal" and "linear" take memory linear in the rows, and "rbf" its square.
        gamma: The "rbf" kernel is exp(−gamma · ‖u − v‖²).
    """

    def __init__(
        self,
        n_components: int = 100,
        regularization: float = 1.0,
        max_iter: int = 10,
        kernel: Kernel = "primal",
        gamma: float = 1.0,
    ) -> None:
        self.n_components, self.regularization, self.max_iter = n_components, regularization, max_iter
        self.kernel, self.gamma = kernel, gamma

    def _side(self, rows: int) -> int:
        return min(rows, self.n_features_in_) if self.kernel == "linear" else super()._side(rows)

    def _solve(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        rows = np.concatenate([source, target])
        if self.kernel == "linear" and len(rows) > self.n_features_in_:
            # Any rows with the same XᵀX give the kernel in another orthonormal basis, and so the same projection.
            values, vectors = np.linalg.eigh(rows.T @ rows)
            self.training_rows_ = (vectors * np.sqrt(values.clip(min=0))).T
        phi = through(self._lifting(), rows)
        variance, labels = scatter(phi), None
        for rounds_left in reversed(range(self.max_iter)):
            vectors = discrepancy_vectors(self.source_labels_, labels, len(target))
            gaps = vectors.T @ phi
            cost = gaps.T @ gaps / np.linalg.norm((vectors.T @ vectors).toarray())
            cost[np.diag_indices_from(cost)] += self.regularization
            self.components_ = normalize(top_eigenvectors(variance, cost, self.n_components), axis=0)
            z_source, z_target = np.split(normalize(phi @ self.components_), [len(source)])
            if rounds_left:
                previous, labels = labels, self._nearest(z_source, z_target)
                if previous is not None and np.array_equal(previous, labels):
                    break
        return z_source

    def _projection(self, domain: Domain) -> Layer:
        return Layer(self.components_, np.zeros(self.components_.shape[1]), "unit")


class TCA(JDA):
    """Transfer component analysis: JDA's first round, which matches the domains' means and uses no labels.

    Pan, Tsang, Kwok and Yang, "Domain Adaptation via Transfer Component Analysis", IEEE TNN 2011.
    <https://doi.org/10.1109/TNN.2010.2091281>

        minimise ‖mean ΦA on the source − mean ΦA on the target‖² + λ‖A‖²  at unit variance of ΦA

    Deviations: the paper has the kernel form only, and none of the scalings that JDA's comparison, and we, use.

    Args:
        n_components: The dimensions kept.
        regularization: λ.
        kernel: "primal" and "linear" take memory linear in the rows, and "rbf" its square.
        gamma: The "rbf" kernel is exp(−gamma · ‖u − v‖²).
    """

    max_iter = 1

    def __init__(
        self, n_components: int = 100, regularization: float = 1.0, kernel: Kernel = "primal", gamma: float = 1.0
    ) -> None:
        self.n_components, self.regularization, self.kernel, self.gamma = n_components, regularization, kernel, gamma
