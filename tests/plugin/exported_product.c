// A program with no Python that launches the exported kernel `product`, for test_export.py.
//
//   exported_product PITCH OFFSET    multiplies whole numbers on the GPU, and prints how many results are
//   wrong
#include <stdio.h>
#include <stdlib.h>

#include "product.h"

enum { kSide = 64, kDepth = 128, kMostPitch = 256 };

static void check(int status) {
  if (status == 0) return;
  fprintf(stderr, "status %d: %s\n", status, product_error());
  exit(1);
}

static int number(int at) { return at * at % 7 % 3; }

// From 0 to 2, as f16.
static CUdeviceptr upload(int count) {
  static const uint16_t kBits[] = {0x0000, 0x3c00, 0x4000};
  static uint16_t host[kSide * kMostPitch];
  for (int i = 0; i < count; ++i) host[i] = kBits[number(i)];
  CUdeviceptr device = 0;
  check(cuMemAlloc(&device, sizeof host));
  check(cuMemcpyHtoD(device, host, sizeof host));
  return device;
}

int main(int count, char** words) {
  if (count != 3) return 2;
  const int pitch = atoi(words[1]), offset = atoi(words[2]);
  check(product_load());
  static float result[kSide * kSide];
  const CUdeviceptr a = upload(kSide * kMostPitch), b = upload(kDepth * kSide), c = upload(0);
  check(product_launch(NULL, 1, 1, 1, a + 2 * offset, b, c, pitch, kDepth));
  check(cuMemcpyDtoH(result, c, sizeof result));
  int wrong = 0;
  for (int i = 0; i < kSide * kSide; ++i) {
    int sum = 0;
    for (int k = 0; k < kDepth; ++k)
      sum += number(offset + i / kSide * pitch + k) * number(k * kSide + i % kSide);
    wrong += result[i] != (float)sum;
  }
  printf("%d wrong\n", wrong);
  return 0;
}
