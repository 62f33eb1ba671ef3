# Translated from softmax.py by Tilewright. A Python (M, K) array is a (K, M) array here.

using CUDA
import cuTile as ct

"""
The softmax of each row of x, for rows of any length.
"""
function softmax(x::ct.TileArray{<:Real,2}, out::ct.TileArray{<:Real,2}, ROWS::Int, WIDTH::Int)
    ct.@compiler_options occupancy=2
    block = ct.bid(1) - Int32(1)
    chunks = cld(size(x, 1), Int32(WIDTH))
    rows = block * Int32(ROWS) .+ ct.arange(ROWS; start=0)

    # One pass keeps a running maximum, and rescales the sum when it rises.
    highest = fill(-1.0f30, (1, ROWS))
    total = zeros(Float32, (1, ROWS))
    for chunk in Int32(0):(chunks - Int32(1))
        columns = chunk * Int32(WIDTH) .+ ct.arange(WIDTH; start=0)
        values = ct.gather(
            x,
            (reshape(columns, (WIDTH, 1)) .+ 1, reshape(rows, (1, ROWS)) .+ 1);
            padding_value=-Inf,
        )
        values = Float32.(values)
        higher = max.(highest, maximum(values; dims=1))
        total = total .* exp.(highest .- higher) .+ sum(exp.(values .- higher); dims=1)
        highest = higher
    end

    for chunk in 1:chunks
        values = Float32.(ct.load(x; index=(chunk, block + 1), shape=(WIDTH, ROWS)))
        ct.store(
            out;
            index=(chunk, block + 1),
            tile=convert(ct.Tile{eltype(out)}, exp.(values .- highest) ./ total),
        )
    end
    return
end

# Takes Python's grid and arguments, with the axes of every array reversed.
function launch_softmax(grid, x, out, ROWS, WIDTH; options...)
    ct.launch(softmax, grid, x, out, ct.Constant(Int(ROWS)), ct.Constant(Int(WIDTH)); options...)
    return
end
