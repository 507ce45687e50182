"""The additive Tree-LSTM."""

import keras

from tf_mtree.cells.relational import RelationalCell


@keras.saving.register_keras_serializable("tf_mtree")
class AdditiveCell(RelationalCell):
    """`ChildSumCell` on the input `[x_j, e_j]`, where e_j is the vector of j's own relation.

    The arguments are those of `MultiplicativeCell`.
    """

    reads_own_relation = True
    fused_equations = "CHILD_SUM"

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        assert input_shape[-1] is not None
        super().build((None, input_shape[-1] + self.relation_size))
