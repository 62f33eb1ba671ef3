// A libnvidia-ml.so.1 with three cards: one that may not be used, an H100, and one whose kind is STAND_IN_SM.
// STAND_IN_DRIVER is the driver's version.
#include <stdio.h>
#include <stdlib.h>

enum { kNoPermission = 4 };

int nvmlInit_v2(void) { return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned* count) { return *count = 3, 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long* card) {
  *card = index == 1 ? 90 : atoi(getenv("STAND_IN_SM"));
  return index == 0 ? kNoPermission : 0;
}
int nvmlDeviceGetCudaComputeCapability(long card, int* major, int* minor) {
  return *major = card / 10, *minor = card % 10, 0;
}
int nvmlDeviceGetName(long card, char* name, unsigned bytes) {
  return snprintf(name, bytes, "Card %ld", card) < 0;
}
int nvmlSystemGetDriverVersion(char* version, unsigned bytes) {
  return snprintf(version, bytes, "%s", getenv("STAND_IN_DRIVER")) < 0;
}
