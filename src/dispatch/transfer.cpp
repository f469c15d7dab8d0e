#include "dispatch/transfer.h"

#include "core/constant.h"
#include "dispatch/calls.h"
#include "dispatch/checks.h"

namespace tops {
namespace {

using ConstRef = Ref<const tops_tensor>;

// Runs one step of a transfer on a stream of `device`. If that cannot be the caller's, order is kept by
// waiting before and after.
template <class Step> void on_device(tops_stream& stream, const tops_device& device, Step step) {
  if (&device == &stream.device()) return step(stream);
  stream.wait();
  tops_stream_options options{};
  options.device = &device;
  options.threads = stream.threads().count;
  options.pool = stream.threads().pool;
  options.pool_context = stream.threads().pool_context;
  tops_stream other(options);
  step(other);
  other.wait();
}

ConstRef row_major_like(const tops_tensor& x, const tops_device& device) {
  return ConstRef(create_tensor(device, x.dtype, x.own_shape).release());
}

void copy_within_device(tops_stream& stream, const tops_tensor& from, const tops_tensor& to) {
  on_device(stream, *from.device,
            [&](tops_stream& local) { run_copy(local, from, const_cast<tops_tensor&>(to)); });
}

// Both are contiguous.
void move_bytes(tops_stream& stream, const tops_tensor& from, const tops_tensor& to) {
  const bool from_host = from.device == &kCpu;
  if (!from_host && to.device != &kCpu) {
    const ConstRef host = row_major_like(from, kCpu);
    move_bytes(stream, from, *host);
    return move_bytes(stream, *host, to);
  }
  const tops_device& device = from_host ? *to.device : *from.device;
  const int64_t bytes = from.count * dtype_size(from.dtype);
  const ConstantUse use(from);
  use.need_elements();
  if (from_host && is_constant(from)) constant_of(from)->keep_elements();
  on_device(stream, device, [&](tops_stream& local) {
    tops_stream::Hold hold(local);
    hold.add(&from);
    hold.add(&to);
    check(from_host ? device.driver->upload(local.queue(), to.data, to.byte_offset, from.data, bytes)
                    : device.driver->download(local.queue(), to.data, from.data, from.byte_offset, bytes));
  });
}

ConstRef contiguous_buffer_for(const tops_tensor& x) {
  return x.contiguous ? ConstRef::share(&x) : row_major_like(x, *x.device);
}

}  // namespace

void run_copy(tops_stream& stream, const tops_tensor& from, tops_tensor& to, Workspace* workspace) {
  const tops_tensor* input = &from;
  tops_tensor* output = &to;
  forward(make_command("copy"), stream, {&input, 1}, {&output, 1}, 0, workspace);
}

void transfer(tops_stream& stream, const tops_tensor& from, const tops_tensor& to) {
  if (from.count == 0) return;
  const ConstRef source = contiguous_buffer_for(from);
  const ConstRef target = contiguous_buffer_for(to);
  if (!from.contiguous) copy_within_device(stream, from, *source);
  move_bytes(stream, *source, *target);
  if (!to.contiguous) copy_within_device(stream, *target, to);
}

bool is_plain_transfer(const Frame& frame) {
  if (!frame.def.is("copy")) return false;
  const Operand& from = as_operand(*frame.in[0]);
  const Operand& to = as_operand(*frame.out[0]);
  // A kernel must turn every true byte of a bool tensor into 1.
  return is_dense(from) && from.device != to.device && from.dtype == to.dtype && from.dtype != TOPS_BOOL &&
         has_shape(to, shape_of(from));
}

// Outputs are held only now, since a kernel may have allocated them. If even that fails, waiting is safe.
Staging::~Staging() {
  const OwnedError error(guard(make_error, [this] {
    for (const OutputInference& inference : frame_.output_inferences) hold_.add(inference.created.get());
  }));
  if (error) OwnedError(guard(make_error, [this] { frame_.stream.wait(); })).reset();
}

const tops_tensor* Staging::keep(TensorRef tensor) {
  hold_.add(tensor.get());
  return frame_.temporaries.emplace_front(std::move(tensor)).get();
}

void Staging::read(const tops_operand*& entry) {
  if (!frame_.is_foreign(entry)) return;
  const tops_tensor* local = keep(frame_.stream.create(entry->dtype, shape_of(*entry)));
  transfer(frame_.stream, as_tensor(*entry), *local);
  entry = local;
}

void Staging::read_shape(const tops_operand*& entry) {
  if (frame_.is_foreign(entry)) entry = keep(shape_only_tensor(entry->dtype, shape_of(*entry)));
}

void Staging::write(const tops_operand*& entry) {
  if (!frame_.is_foreign(entry)) return;
  written_.push_back({keep(frame_.stream.create(entry->dtype, shape_of(*entry))), &as_tensor(*entry)});
  entry = written_.back().local;
}

void Staging::read_and_write(const tops_operand*& entry) {
  if (!frame_.is_foreign(entry)) return;
  for (const Written& earlier : written_) {
    if (!is_in_place(*earlier.foreign, *entry)) continue;
    entry = earlier.local;
    return;
  }
  write(entry);
  transfer(frame_.stream, *written_.back().foreign, *written_.back().local);
}

void Staging::finish() {
  for (const Written& each : written_) transfer(frame_.stream, *each.local, *each.foreign);
}

}  // namespace tops
