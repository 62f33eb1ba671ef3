# cuTile.jl compiles both kernels.
import cuTile as ct

function copy_val(a::ct.TileArray{Float32,1}, b::ct.TileArray{Float32,1}, ::Val{N}) where {N}
    ct.store(b, ct.bid(1), ct.load(a, ct.bid(1), (N,)))
    return
end

function copy_as(a::ct.TileArray{Float32,1}, b::ct.TileArray{Float32,1}, ::Type{T}) where {T}
    ct.store(b, ct.bid(1), ct.load(a, ct.bid(1), (16,)) .+ zeros(T, (16,)))
    return
end
