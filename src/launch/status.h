/* What the functions of an exported kernel return. After any error, nothing was launched. */
#ifndef TILEWRIGHT_STATUS_H
#define TILEWRIGHT_STATUS_H

/* NOLINTBEGIN: this is C. */
typedef enum {
  TILEWRIGHT_SUCCESS = 0,
  TILEWRIGHT_BAD_POINTER = 1,  /* It is null, out of this GPU's reach, or outside its storage. */
  TILEWRIGHT_BAD_GRID = 2,     /* A size is negative, or does not fit 31 bits. */
  TILEWRIGHT_WRONG_GPU = 3,    /* The kernel was compiled for another architecture. */
  TILEWRIGHT_DRIVER_ERROR = 4, /* There is no driver, or one of its calls failed. */
  TILEWRIGHT_INTERNAL_ERROR = 5
} tilewright_status;

/* All the memory that a kernel may reach through one pointer. */
typedef struct {
  CUdeviceptr begin;
  size_t bytes;
} tilewright_storage;
/* NOLINTEND */

#endif
