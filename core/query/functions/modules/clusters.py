"""Groups of similar rows."""

from dataclasses import dataclass
from typing import Annotated, Any

from towline.core.query.functions.declaring import Array, AtMost, Columns, Count, Module, Range
from towline.core.query.functions.helpers import varying
from towline.core.query.functions.libraries import np
from towline.core.query.functions.model import Undefined

module = Module("clusters", "Groups of similar rows. Clusters are numbered from 0, the largest first.")

RESTARTS = 10

Clusters = Annotated[int, Range(2, 50)]


@dataclass
class Clustering:
    sizes: Array
    centers: Array
    within_sum_of_squares: float
    assignments: Array


def _points(variables: Any, k: int, standardize: bool) -> Any:
    points = np.column_stack(variables)
    if len(np.unique(points, axis=0)) < k:
        raise Undefined("there are fewer different rows than clusters")
    return points / np.std(varying(variables), axis=1) if standardize else points


def _describe(variables: Any, points: Any, found: Any) -> Clustering:
    """Centers are in the variables' own units."""
    _, first, codes, sizes = np.unique(found, return_index=True, return_inverse=True, return_counts=True)
    order = np.lexsort((first, -sizes))
    members = [codes == code for code in order]
    rows = np.column_stack(variables)
    return Clustering(
        sizes=sizes[order],
        centers=np.array([rows[member].mean(axis=0) for member in members]),
        within_sum_of_squares=sum(points[member].var(axis=0).sum() * member.sum() for member in members),
        assignments=np.argsort(order)[codes],
    )


@module.function("clustering", "segments", "segmentation")
def k_means(
    variables: Annotated[Columns, AtMost(200_000)], k: Clusters, standardize: bool = True, seed: Count = 0
) -> Clustering:
    """K-means clusters, the best of ten seeded starts. By default each variable is scaled to one spread."""
    from scipy.cluster import vq

    points = _points(variables, k, standardize)
    centers, _ = vq.kmeans(points, k, iter=RESTARTS, thresh=1e-5 * points.std(), rng=seed)
    return _describe(variables, points, vq.vq(points, centers)[0])


@module.function("ward", "agglomerative")
def hierarchical(
    variables: Annotated[Columns, AtMost(5_000)], k: Clusters, standardize: bool = True
) -> Clustering:
    """Clusters by Ward's method, which merges the closest groups and needs no seed."""
    from scipy.cluster import hierarchy

    points = _points(variables, k, standardize)
    return _describe(variables, points, hierarchy.fcluster(hierarchy.ward(points), k, "maxclust"))
