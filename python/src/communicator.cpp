#include "communicator.h"

#include <tensorops/communicator.h>

#include "gil.h"
#include "values.h"

namespace tops::python {
namespace {

// The collector does not release one: it would do so at a different time on each rank.
struct Communicator {
  tops_communicator number;
};

void* read_address(nb::handle address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return address.is_none() ? nullptr : reinterpret_cast<void*>(read_integer(address));
}

void construct(Communicator* self, nb::handle mpi, nb::handle nccl, bool checks) {
  const tops_communicator_options options = {sizeof options, checks ? 0 : 1, read_address(mpi),
                                             read_address(nccl)};
  tops_communicator number = TOPS_ALONE;
  without_gil([&] { return tops_communicator_create(&options, &number); });
  new (self) Communicator{number};
}

void close(const Communicator& self) {
  without_gil([&]() -> tops_error* {
    tops_communicator_release(self.number);
    return nullptr;
  });
}

}  // namespace

void bind_communicators(nb::module_& module) {
  nb::class_<Communicator>(module, "Communicator",
                           "The ranks of a collective op. They all make one together.")
      .def("__init__", construct, nb::kw_only(), nb::arg("mpi") = nb::none(), nb::arg("nccl") = nb::none(),
           nb::arg("checks") = true,
           "`mpi` is the address of an MPI_Comm, and `nccl` an ncclComm_t. With neither, it is MPI's world.")
      .def_prop_ro("rank", [](const Communicator& self) { return tops_communicator_rank(self.number); })
      .def_prop_ro("size", [](const Communicator& self) { return tops_communicator_size(self.number); })
      .def("close", close, "All the ranks call this together. Otherwise it lasts until the process ends.")
      .def("__index__", [](const Communicator& self) { return self.number; });
}

}  // namespace tops::python
