// Memory that is the caller's, who is told when it is no longer in use.
#pragma once

#include "core/tensor.h"

namespace tops {

class CallerStorage final : public Storage {
 public:
  struct Callback {
    void (*function)(void*);
    void* context;
  };

  explicit CallerStorage(Callback release) : release_(release) {}
  ~CallerStorage() override;

 private:
  Callback release_;
};

}  // namespace tops
