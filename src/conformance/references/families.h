// Each family's file adds the references of its ops.
#pragma once

#include "conformance/reference.h"

namespace tops::conformance {

// Each file of references defines `void add_NAME(References&)`, and has a line in families.cpp. This calls
// them all.
void add_all(References& references);

}  // namespace tops::conformance
