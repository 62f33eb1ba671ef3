"""
Runs cuTile.jl kernels on the CPU in plain Julia, one block after another, as a reference for the GPU.

It needs no package. It knows the operations that Tilewright's translations use, and has no floats of
8 bits or fewer. Padding that a load leaves undetermined is NaN.
"""
module CuTileReference

using Test

"What a kernel sees as `ct`."
module ct

"Converts as a kernel does: an integer wraps, and a float truncates."
converted(T, x) = T(x)
converted(::Type{T}, x::Integer) where {T<:Base.BitInteger} = x % T
converted(::Type{T}, x::AbstractFloat) where {T<:Base.BitInteger} = unsafe_trunc(T, Float64(x))

struct Tile{T,N} <: AbstractArray{T,N}
    data::Array{T,N}
end
Tile(x::Number) = Tile(fill(x))
Base.size(tile::Tile) = size(tile.data)
Base.getindex(tile::Tile, i::Int...) = tile.data[i...]
Base.convert(::Type{Tile{T}}, tile::Tile) where {T} = Tile(map(x -> converted(T, x), tile.data))
Base.convert(::Type{Tile{T}}, x::Number) where {T} = Tile(converted(T, x))
const TileArray = AbstractArray

"A Float32 that is rounded to `Bits` bits of fraction."
struct Rounded{Bits} <: AbstractFloat
    value::Float32
    function Rounded{Bits}(x::Union{Integer,Base.IEEEFloat,Rounded}) where {Bits}
        bits, dropped = reinterpret(UInt32, Float32(x)), 23 - Bits
        bits += (UInt32(1) << (dropped - 1)) - 0x1 + (bits >> dropped) & 0x1
        return new{Bits}(isnan(Float32(x)) ? NaN32 : reinterpret(Float32, bits >> dropped << dropped))
    end
end
const TFloat32, BFloat16 = Rounded{10}, Rounded{7}
for T in (:Float16, :Float32, :Float64)
    @eval Base.$T(x::Rounded) = $T(x.value)
    @eval Base.promote_rule(::Type{<:Rounded}, ::Type{$T}) = promote_type(Float32, $T)
end
for f in (:+, :-, :*, :/, :max, :min)
    @eval Base.$f(a::T, b::T) where {T<:Rounded} = T($f(a.value, b.value))
end

# A broadcast narrows a scalar to the type of the first tile of its family.
family(T) = T <: Bool ? Bool : T <: Integer ? Integer : AbstractFloat
narrowed(x, operands) = x isa Tile ? x.data : x
function narrowed(x::Number, operands)
    first = findfirst(tile -> tile isa Tile && family(eltype(tile)) == family(typeof(x)), operands)
    return first === nothing ? x : converted(eltype(operands[first]), x)
end
Base.BroadcastStyle(::Type{<:Tile}) = Broadcast.ArrayStyle{Tile}()
function Broadcast.broadcasted(::Broadcast.ArrayStyle{Tile}, f, operands...)
    each = f isa Type && length(operands) == 1 ? x -> converted(f, x) : f
    result = broadcast(each, map(x -> narrowed(x, operands), operands)...)
    return Tile(result isa Number ? result : Array(result))
end

lifted(x) = x isa AbstractArray ? Tile(Array(x)) : x
Base.:-(tile::Tile) = .-tile
Base.reshape(tile::Tile, shape::Dims) = Tile(reshape(tile.data, shape))
Base.permutedims(tile::Tile, order) = Tile(permutedims(tile.data, order))
Base.transpose(tile::Tile) = Tile(permutedims(tile.data))
Base.dropdims(tile::Tile; dims) = Tile(dropdims(tile.data; dims))
Base.cat(tiles::Tile...; dims) = Tile(cat((tile.data for tile in tiles)...; dims))
Base.reinterpret(::Type{T}, tile::Tile) where {T} = lifted(reinterpret(T, tile.data))
for (name, f, neutral) in ((:sum, +, zero), (:prod, *, one), (:maximum, max, typemin), (:minimum, min, typemax))
    @eval Base.$name(tile::Tile; dims=:, propagate_nan=false) =
        lifted(reduce($f, tile.data; dims, init=$neutral(eltype(tile))))
end
for (name, f) in ((:cumsum, +), (:cumprod, *))
    @eval function Base.$name(tile::Tile; dims, rev=false)
        flip = rev ? data -> reverse(data; dims) : identity
        return Tile(flip(accumulate($f, flip(tile.data); dims)))
    end
end
for name in (:argmax, :argmin)
    @eval Base.$name(tile::Tile; dims, propagate_nan=false) = Tile(map(i -> Int32(i[dims]), $name(tile.data; dims)))
end

function product(T, a::Array, b::Array)
    ndims(b) == 1 && return vec(product(T, a, reshape(b, :, 1)))
    rows = reshape(map(T, a), size(a, 1), 1, size(a)[2:end]...)
    columns = permutedims(map(T, b), (2, 1, 3:ndims(b)...))
    return dropdims(reduce(+, rows .* reshape(columns, 1, size(columns)...); dims=3); dims=3)
end
wide(T) = T <: Integer ? Int32 : T == Float64 ? Float64 : Float32
Base.muladd(a::Tile, b::Tile, acc::Tile{T}; fast_acc=false) where {T} =
    Tile(map(T, acc.data .+ product(wide(T), a.data, b.data)))
Base.:*(a::Tile{T}, b::Tile) where {T} = Tile(map(T, product(wide(T), a.data, b.data)))

broadcast_to(tile::Tile, shape) = Tile(similar(tile.data, shape) .= tile.data)
arange(n; dtype=Int32, start=1, step=1) = Tile([converted(dtype, start + step * i) for i in 0:(n - 1)])
part(index, shape) = map((i, n) -> ((i - 1) * n + 1):(i * n), index, shape)
extract(tile::Tile, index, shape) = Tile(tile.data[part(index, shape)...])
insert(tile::Tile, index, value::Tile) = Tile(setindex!(copy(tile.data), value.data, part(index, size(value))...))
rsqrt(x) = x < 0 ? oftype(x, NaN) : inv(sqrt(x))
assume_divisible_by(x, divisor) = x
grid_dependency_control_wait() = nothing
grid_dependency_control_launch_dependents() = nothing

const PaddingMode = (Undetermined=NaN, Zero=0, NegZero=-0.0, Nan=NaN, PosInf=Inf, NegInf=-Inf)
const Rounding = (NearestEven=0, Zero=1, NegInf=2, PosInf=3, Approx=4)
const MemoryOrder = (Weak=0, Relaxed=1, Acquire=2, Release=3, AcqRel=4)
const MemScope = (Block=0, Device=1, System=2)
macro compiler_options(options...) end
macro fpmode(arguments...)
    return esc(last(arguments))
end
var"@assert" = Base.var"@assert"

const BLOCK, GRID = Ref((1, 1, 1)), Ref((1, 1, 1))
bid(axis) = Int32(BLOCK[][axis])
num_blocks(axis) = Int32(GRID[][axis])
num_tiles(array, axis, shape) = Int32(cld(size(array, axis), shape[axis]))
Constant(value) = value

"An array as a kernel sees it, with 32-bit sizes. Unlike a view, it may reach outside its parent."
struct Window{T,N} <: AbstractArray{T,N}
    data::Array{T,N}
    axes::Tuple
end
Window(data::Array) = Window(data, axes(data))
Base.size(array::Window) = map(axis -> Int32(length(axis)), array.axes)
Base.size(array::Window, axis::Integer) = size(array)[axis]
Base.view(array::Window, indices...) =
    Window(array.data, map((axis, i) -> i isa Colon ? axis : collect(i) .+ (first(axis) - 1), array.axes, indices))
Base.getindex(array::Window, index::Integer...) = element(array, index, NaN)
Base.getproperty(array::Window, name::Symbol) = name == :strides ? Int32.(strides(array.data)) : getfield(array, name)

"Where an element is in the parent, or `nothing` outside either."
function place(array::Window, index)
    all(map((i, axis) -> 1 <= i <= length(axis), index, array.axes)) || return nothing
    position = CartesianIndex(map((i, axis) -> Int(axis[i]), index, array.axes))
    return checkbounds(Bool, array.data, position) ? position : nothing
end
function element(array::Window{T}, index, padding) where {T}
    position = place(array, index)
    return position !== nothing ? array.data[position] : T <: Integer && isnan(padding) ? zero(T) : T(padding)
end
function set!(array::Window, index, value)
    position = place(array, index)
    position === nothing || (array.data[position] = converted(eltype(array), value))
    return
end

function positions(index, shape, order)
    ranges = part(Tuple(index), shape)
    back = order === nothing ? eachindex(shape) : invperm(order)
    return [Tuple(i[axis] for axis in back) for i in Iterators.product(ranges...)]
end
load(array::Window; index, shape, order=nothing, padding_mode=NaN, options...) =
    Tile(map(i -> element(array, i, padding_mode), positions(index, shape, order)))
load(array::Window, shape; options...) = load(array; index=map(one, shape), shape, options...)
function store(array::Window; index, tile, order=nothing, options...)
    foreach((i, value) -> set!(array, i, value), positions(index, size(tile), order), tile.data)
end
store(array::Window, tile::Tile; options...) = store(array; index=map(one, size(tile)), tile)
store(array::Window, index, value::Number; options...) =
    store(array; index, tile=Tile(fill(value, map(one, size(array)))), options...)

"Applies `f` to each index and its operands. An unchecked index runs on into the next column, as on a GPU."
function each_address(f, array::Window, indices, operands...; mask=true, check_bounds=true, options...)
    plain(x) = x isa Tile ? x.data : x
    addresses = tuple.(map(plain, indices isa Tuple ? indices : (indices,))...)
    result = broadcast(addresses isa Tuple ? fill(addresses) : addresses, plain(mask), map(plain, operands)...) do index, on, values...
        if on && !check_bounds && place(array, index) === nothing
            index = Tuple(CartesianIndices(array.data)[1 + sum((index .- 1) .* strides(array.data))])
        end
        f(on ? index : map(zero, index), values...)
    end
    return result isa AbstractArray ? lifted(result) : result
end
gather(array, indices; padding_value=nothing, options...) =
    each_address(index -> element(array, index, something(padding_value, 0)), array, indices; options...)
scatter(array, indices, tile; options...) =
    (each_address((index, value) -> set!(array, index, value), array, indices, tile; options...); nothing)
for (name, f) in (:add => +, :max => max, :min => min, :and => &, :or => |, :xor => xor, :xchg => (old, new) -> new,
                  :cas => (old, expected, new) -> old == expected ? new : old)
    @eval $(Symbol(:atomic_, name))(array, indices, operands...; options...) =
        each_address(array, indices, operands...; options...) do index, values...
            old = element(array, index, 0)
            set!(array, index, $f(old, values...))
            old
        end
end

function launch(kernel, grid, arguments...; options...)
    adapted(x) = x isa Array ? Window(x) : x isa Tuple ? map(adapted, x) : x
    GRID[] = (grid..., 1, 1)[1:3]
    for block in CartesianIndices(GRID[])
        BLOCK[] = Tuple(block)
        kernel(map(adapted, arguments)...)
    end
end
(::Type{TileArray})(array::Array) = array

end  # module ct

"Functions of Base that mean something else in a kernel, and those that a translation defines for cuTile.jl."
const KERNEL_NAMES = quote
    fill(value, shape) = ct.Tile(Base.fill(value, shape))
    zeros(T, shape) = fill(T(0), shape)
    ones(T, shape) = fill(T(1), shape)
    sqrt(x) = x < 0 ? oftype(float(x), NaN) : Base.sqrt(x)
    log(x) = x < 0 ? oftype(float(x), NaN) : Base.log(x)
    log2(x) = x < 0 ? oftype(float(x), NaN) : Base.log2(x)
    convert(T, x) = T <: Number ? ct.converted(T, x) : Base.convert(T, x)
    unsafe_trunc(T, x) = ct.converted(T, x)
    pick(arrays, i) = arrays[i]
end

function defined_name(code)
    code isa Expr || return ""
    code.head === :macrocall && return defined_name(last(code.args))
    return code.head === :function ? string(code.args[1].args[1]) : ""
end

"Makes each `Int8(x)` and its kin wrap."
wrapping(code) = code
function wrapping(code::Expr)
    parts = map(wrapping, code.args)
    is_conversion = code.head === :call && length(parts) == 2 && occursin(r"^U?Int\d+$", string(parts[1]))
    return is_conversion ? :(ct.converted($(parts...))) : Expr(code.head, parts...)
end

"A module that holds the file's kernels and launchers, for the CPU."
function load_for_cpu(file)
    kernels = Module()
    Core.eval(kernels, :(const ct = $ct))
    Core.eval(kernels, KERNEL_NAMES)
    Base.include(kernels, file) do code
        name = defined_name(code)
        flat = match(r"^(gather|scatter)\d+$", name)
        flat === nothing || return :(const $(Symbol(name)) = ct.$(Symbol(flat[1])))
        return name == "pick" || Meta.isexpr(code, (:using, :import)) ? nothing : wrapping(code)
    end
    return kernels
end

"Likewise for the GPU, or `nothing` without CUDA.jl, cuTile.jl or a GPU."
function load_for_gpu(file)
    any(package -> Base.find_package(package) === nothing, ("CUDA", "cuTile")) && return nothing
    kernels = Module()
    Base.include(kernels, file)
    return Core.eval(kernels, :(CUDA.functional())) ? kernels : nothing
end

const LOADED = Dict{String,Tuple}()
const TOLERANCES = Dict(Float64 => 1e-9, Float32 => 1e-3, Float16 => 1e-2)

"Numbers from 0 up to 1 that are the same in every run."
noise(sizes) = reshape([hash(STREAM[] += 1) % 4096 / 4096 for _ in 1:prod(sizes)], sizes)
const STREAM = Ref(0)
floats(T, sizes...; positive=false) = T.(positive ? 0.25 .+ 0.75 .* noise(sizes) : 2 .* noise(sizes) .- 1)
function integers(T, sizes...; style=:small)
    draw(count) = floor.(Int, count .* noise(sizes))
    return T.(style == :rising ? cumsum(1 .+ draw(11); dims=1) .% 64 : draw(T == Bool ? 2 : style == :small ? 4 : 40))
end

arrays_in(arguments) = [array for x in arguments if x isa Array for array in (x isa Array{<:Number} ? (x,) : x)]

"Launches `launcher` of `file` on the CPU and on the GPU, and tests that every array ends up the same."
function compare_launches(file, launcher, grid, arguments...)
    cpu, gpu = get!(() -> (load_for_cpu(file), load_for_gpu(file)), LOADED, file)
    expected = deepcopy(arguments)
    Core.eval(cpu, :($launcher($grid, $expected...)))
    @test !isequal(expected, arguments)
    if gpu === nothing
        @test_skip "the comparison with a GPU, which needs CUDA.jl and cuTile.jl"
        return
    end

    upload(x) = x isa Array{<:Number} ? Core.eval(gpu, :(CuArray($x))) : x isa Array ? map(upload, x) : x
    download(x) = x isa Number ? x : x isa Array ? map(download, x) : Base.invokelatest(Array, x)
    actual = map(upload, arguments)
    Core.eval(gpu, :($launcher($grid, $actual...)))
    tolerance = maximum(array -> get(TOLERANCES, eltype(array), 0.0), arrays_in(arguments))
    for (wanted, found) in zip(arrays_in(expected), arrays_in(map(download, actual)))
        known = .!isnan.(wanted)
        rtol = eltype(wanted) <: Integer ? 0.0 : tolerance
        @test all(isapprox.(wanted[known], found[known]; rtol, atol=10rtol))
    end
end

end  # module CuTileReference
