tilewright_embed(tw_cuda device/types.h device/threads.h device/memory.h device/atomics.h device/copies.h
                 device/matrices.h device/numbers.h device/portable.h device/tensor_memory.h device/tensor_products.h)
