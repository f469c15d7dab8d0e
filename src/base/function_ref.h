// A parameter that takes any callable, as std::function does, but borrows it and so never allocates.
#pragma once

#include <concepts>
#include <utility>

namespace tops {

template <class Signature> class FunctionRef;

template <class Result, class... Arguments> class FunctionRef<Result(Arguments...)> {
 public:
  template <std::invocable<Arguments...> Function>
  FunctionRef(const Function& function)  // NOLINT(google-explicit-constructor)
      : function_(&function), call_([](const void* borrowed, Arguments... arguments) -> Result {
          return (*static_cast<const Function*>(borrowed))(std::forward<Arguments>(arguments)...);
        }) {}

  Result operator()(Arguments... arguments) const {
    return call_(function_, std::forward<Arguments>(arguments)...);
  }

 private:
  const void* function_;
  Result (*call_)(const void*, Arguments...);
};

}  // namespace tops
