# Usage: julia emit_bytecode.jl FILE KERNEL FOLDER ARGUMENT_TYPES...
# Writes the kernel's bytecode for each tuple of argument types to FOLDER/1.tile, FOLDER/2.tile, ...
# It takes the steps of cuTile.jl 1.0's `code_tiled`, which needs no GPU.
import cuTile as ct

file, kernel, folder = ARGS[1:3]

# Only definitions are loaded, so that neither CUDA.jl nor the file's own script is needed.
function is_definition(code)
    code isa Expr || return false
    code.head in (:using, :import) && return any(name -> occursin(name, string(code)), ("cuTile", "float"))
    code.head === :macrocall && return is_definition(last(code.args))
    is_function = code.head === :function || (code.head === :(=) && code.args[1] isa Expr)
    return code.head === :const || (is_function && !occursin(r"@cuda|CuArray|CUDA|NVTX", string(code)))
end
include(code -> is_definition(code) ? code : nothing, file)

array_type(T, N) = ct.TileArray{T,N,Int32,ct.ArraySpec{N}(0, true)}

for (number, text) in enumerate(ARGS[4:end])
    f = getglobal(Main, Symbol(kernel))
    world = Base.get_world_counter()
    stripped, const_argtypes = ct.process_const_argtypes(f, eval(Meta.parse(text)))
    cache = ct.CacheView{ct.CuTileResults}(:cuTile, world)
    instance = ct.lookup_method_instance(f, stripped; world)
    code, result, hints = ct.emit_structured(ct.emit_julia(cache, instance; const_argtypes)...)
    opts = ct.CGOpts((sm_arch=nothing, opt_level=nothing, num_ctas=nothing, occupancy=nothing,
                      num_worker_warps=nothing, bytecode_version=v"13.4"))
    bytecode = ct.emit_tile(code, result, hints; name="kernel", opts, cache, const_argtypes)
    write(joinpath(folder, "$number.tile"), bytecode)
end
