# Translated from add.py by Tilewright. A Python (M, K) array is a (K, M) array here.

using CUDA
import cuTile as ct

"""
out = x + alpha * y, a tile at a time.
"""
function add(
    x::ct.TileArray{<:Real,1},
    y::ct.TileArray{<:Real,1},
    out::ct.TileArray{<:Real,1},
    alpha::Float32,
    TILE::Int,
)
    block = ct.bid(1)
    left = ct.load(x; index=block, shape=(TILE,))
    right = ct.load(y; index=block, shape=(TILE,))
    total = left .+ ct.Tile(alpha) .* right  # A float32, even for halves.
    ct.store(out; index=block, tile=convert(ct.Tile{eltype(out)}, total))
    return
end

# Takes Python's grid and arguments, with the axes of every array reversed.
function launch_add(grid, x, y, out, alpha, TILE; options...)
    ct.launch(add, grid, x, y, out, Float32(alpha), ct.Constant(Int(TILE)); options...)
    return
end
