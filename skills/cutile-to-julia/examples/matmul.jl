# Translated from matmul.py by Tilewright. A Python (M, K) array is a (K, M) array here.

using CUDA
import cuTile as ct

"""
C = A @ B. Each block computes one tile of C.
"""
function matmul(
    A::ct.TileArray{<:AbstractFloat,2},
    B::ct.TileArray{<:AbstractFloat,2},
    C::ct.TileArray{<:Real,2},
    TM::Int,
    TN::Int,
    TK::Int,
)
    row = ct.bid(1)
    column = ct.bid(2)
    acc = zeros(Float32, (TN, TM))
    for k in 1:ct.num_tiles(A, 1, (TK, TM))
        # The last tiles reach over the edge, and zeros add nothing to the sum.
        a = ct.load(A; index=(k, row), shape=(TK, TM), padding_mode=ct.PaddingMode.Zero)
        b = ct.load(B; index=(column, k), shape=(TN, TK), padding_mode=ct.PaddingMode.Zero)
        acc = muladd(b, a, acc)
    end
    ct.store(C; index=(column, row), tile=convert(ct.Tile{eltype(C)}, acc))
    return
end

# Takes Python's grid and arguments, with the axes of every array reversed.
function launch_matmul(grid, A, B, C, TM, TN, TK; options...)
    ct.launch(
        matmul,
        grid,
        A,
        B,
        C,
        ct.Constant(Int(TM)),
        ct.Constant(Int(TN)),
        ct.Constant(Int(TK));
        options...,
    )
    return
end
