# Usage: julia emit_bytecode.jl FILE KERNEL FOLDER ARGUMENT_TYPES...
# Writes the kernel's bytecode for each tuple of argument types to FOLDER/1.tile, FOLDER/2.tile, ...
# If the file or the kernel is at fault, it writes why to FOLDER/rejected. Any other error is not theirs.
# It takes the steps of cuTile.jl 1.0's `code_tiled`, which needs no GPU.
import cuTile as ct

file, kernel, folder = ARGS[1:3]
source = read(file, String)
if any(text -> occursin(r"Microfloats|Float[48]_", text), [source; ARGS[4:end]])
    import Microfloats
end
array_type(T, N) = ct.TileArray{T,N,Int32,ct.ArraySpec{N}(0, true)}
launches = [eval(Meta.parse(text)) for text in ARGS[4:end]]

# Only definitions are loaded, so that neither CUDA.jl nor the file's own script is needed.
function definitions(code)
    code isa Expr || return []
    if code.head in (:using, :import)
        return occursin(r"cuTile|[Ff]loat", string(code)) ? [without_cuda(code)] : []
    end
    is_function = code.head === :function || (code.head === :(=) && Meta.isexpr(code.args[1], (:call, :where)))
    is_function && return occursin(r"@cuda|CuArray|CUDA|NVTX", string(code)) ? [] : [code]
    code.head === :const && return [code]
    code.head in (:toplevel, :block, :module, :if, :elseif, :let, :macrocall) || return []
    return mapreduce(definitions, vcat, code.args; init=[])
end
without_cuda(code) = Expr(code.head, filter(!=(Expr(:., :CUDA)), code.args)...)

function bytecode_of(f, types)
    world = Base.get_world_counter()
    stripped, const_argtypes = ct.process_const_argtypes(f, types)
    cache = ct.CacheView{ct.CuTileResults}(:cuTile, world)
    instance = ct.lookup_method_instance(f, stripped; world)
    code, result, hints = ct.emit_structured(ct.emit_julia(cache, instance; const_argtypes)...)
    opts = ct.CGOpts((sm_arch=nothing, opt_level=nothing, num_ctas=nothing, occupancy=nothing,
                      num_worker_warps=nothing, bytecode_version=v"13.4"))
    return ct.emit_tile(code, result, hints; name="kernel", opts, cache, const_argtypes)
end

# Another release may have other steps, which a kernel that is surely right will show.
bytecode_of(x -> (ct.store(x, 1, 0.0f0); nothing), Tuple{array_type(Float32, 1)})

kernels = Module()
try
    foreach(code -> Core.eval(kernels, code), definitions(Meta.parseall(source; filename=file)))
    f = Core.eval(kernels, Symbol(kernel))
    for (number, types) in enumerate(launches)
        write(joinpath(folder, "$number.tile"), Base.invokelatest(bytecode_of, f, types))
    end
catch error
    write(joinpath(folder, "rejected"), Base.invokelatest(sprint, showerror, error))
end
