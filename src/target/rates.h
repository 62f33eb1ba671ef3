// rates.h: the numbers from which plans are priced. rates.def says what they are.
#pragma once

namespace tilewright {

/// An H100's or H200's. Fewer only shift the bounds between shape classes a little.
constexpr int kPricedSms = 132;

struct Rates {
#define TW_RATE(name, value) double name = value;
#include "target/rates.def"
#undef TW_RATE
};

}  // namespace tilewright
