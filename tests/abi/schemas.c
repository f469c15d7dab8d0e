/* Prints the registry as facts that a program may rely on, one a line. They are so worded that a compatible
 * change only adds lines: what is allowed has a line for each case, and what is demanded has one line in all.
 */
#include <inttypes.h>
#include <stdio.h>
#include <tensorops/tensorops.h>

typedef const tops_slot_info* (*slot_getter)(const tops_op* op, int32_t index);

static void start(const tops_op* op, const char* text) { printf("%s: %s", tops_op_describe(op)->name, text); }

static void print_slots(const tops_op* op, slot_getter slot, uint64_t mask) {
  const char* separator = "";
  printf("(");
  for (int32_t i = 0; slot(op, i); ++i) {
    if (!(mask >> i & 1)) continue;
    printf("%s%s", separator, slot(op, i)->name);
    separator = ", ";
  }
  printf(")");
}

static uint64_t flagged(const tops_op* op, slot_getter slot, uint32_t flag) {
  uint64_t mask = 0;
  for (int32_t i = 0; slot(op, i); ++i) {
    if (slot(op, i)->flags & flag) mask |= UINT64_C(1) << i;
  }
  return mask;
}

static uint64_t required(const tops_op* op, slot_getter slot) {
  uint64_t all = 0;
  for (int32_t i = 0; slot(op, i); ++i) all |= UINT64_C(1) << i;
  return all & ~flagged(op, slot, TOPS_SLOT_OPTIONAL);
}

static void print_demands(const tops_op* op) {
  start(op, "requires ");
  print_slots(op, tops_op_input, required(op, tops_op_input));
  printf(" -> ");
  print_slots(op, tops_op_output, required(op, tops_op_output));
  for (int32_t i = 0; tops_op_attr(op, i); ++i) {
    if (tops_op_attr(op, i)->required) printf(" %s=", tops_op_attr(op, i)->name);
  }
  puts(tops_op_describe(op)->flags & TOPS_OP_DYNAMIC_SHAPE ? ", of dynamic shape" : "");
}

static void print_abilities(const tops_op* op) {
  const tops_op_info* info = tops_op_describe(op);
  if (info->flags & TOPS_OP_CROSSES_DEVICES) start(op, "crosses devices\n");
  if (info->flags & TOPS_OP_TAKES_STORAGE_TYPES) start(op, "takes storage types\n");
  if (info->flags & TOPS_OP_TAKES_COMPLEX) start(op, "takes complex numbers\n");
  start(op, "forward ulps <= ");
  printf("%g\n", info->forward_ulps);
  if (!(info->flags & TOPS_OP_DIFFERENTIABLE)) return;
  start(op, "backward ulps <= ");
  printf("%g\n", info->backward_ulps);
}

static int is_legal(const tops_op* op, uint64_t mask) {
  const tops_op_info* info = tops_op_describe(op);
  for (int32_t i = 0; i < info->input_mask_count; ++i) {
    if (info->input_masks[i] == mask) return 1;
  }
  return info->input_mask_count == 0 && (required(op, tops_op_input) & ~mask) == 0;
}

static void print_legal_inputs(const tops_op* op) {
  for (uint64_t mask = 0; mask >> tops_op_describe(op)->input_count == 0; ++mask) {
    if (!is_legal(op, mask)) continue;
    start(op, "takes ");
    print_slots(op, tops_op_input, mask);
    puts("");
  }
}

static void print_places(const tops_op* op, const char* side, slot_getter slot) {
  for (int32_t i = 0; slot(op, i); ++i) {
    start(op, side);
    printf(" %d is %s%s\n", i, slot(op, i)->name, slot(op, i)->flags & TOPS_SLOT_VARIADIC ? "..." : "");
  }
}

static void print_in_place(const tops_op* op, const char* prefix, slot_getter slot, slot_getter other) {
  for (int32_t i = 0; slot(op, i); ++i) {
    for (int32_t j = 0; other(op, j); ++j) {
      if (!(slot(op, i)->in_place >> j & 1)) continue;
      start(op, prefix);
      printf("%s may be %s%s\n", slot(op, i)->name, prefix, other(op, j)->name);
    }
  }
}

/* An optional slot is needed only by a call that has it, so one that is added later is no new demand. The
 * gradients of the required slots are parameters in ops.h, so there can be no more of them either. */
static void print_gradients(const tops_op* op) {
  const uint64_t inputs = required(op, tops_op_input), outputs = required(op, tops_op_output);
  if (!(tops_op_describe(op)->flags & TOPS_OP_DIFFERENTIABLE)) return;
  start(op, "backward requires ");
  print_slots(op, tops_op_output, outputs & flagged(op, tops_op_output, TOPS_SLOT_DIFFERENTIABLE));
  printf(" -> ");
  print_slots(op, tops_op_input, inputs & flagged(op, tops_op_input, TOPS_SLOT_DIFFERENTIABLE));
  puts("");
  for (int32_t i = 0; tops_op_input(op, i); ++i) {
    const tops_slot_info* slot = tops_op_input(op, i);
    if (!(slot->flags & TOPS_SLOT_DIFFERENTIABLE)) continue;
    start(op, "d");
    printf("%s needs gradients ", slot->name);
    print_slots(op, tops_op_output, slot->needs_output_grads & outputs);
    printf(" inputs ");
    print_slots(op, tops_op_input, slot->needs_inputs & inputs);
    printf(" outputs ");
    print_slots(op, tops_op_output, slot->needs_outputs & outputs);
    printf(" shapes ");
    print_slots(op, tops_op_input, slot->needs_input_shapes & inputs);
    puts("");
  }
}

static void print_value(const tops_attr* value) {
  if (value->type == TOPS_ATTR_FLOAT) {
    printf(" %.17g", value->real);
  } else if (value->type == TOPS_ATTR_STRING) {
    printf(" %s", value->string);
  } else if (value->type == TOPS_ATTR_INTS) {
    for (int64_t i = 0; i < value->count; ++i) printf(" %" PRId64, value->list[i]);
  } else if (value->type == TOPS_ATTR_FLOATS) {
    for (int64_t i = 0; i < value->count; ++i) printf(" %.17g", value->reals[i]);
  } else {
    printf(" %" PRId64, value->integer);
  }
}

/* A plugin's kernel finds attributes and choices by their places, so those count too. */
static void print_attributes(const tops_op* op) {
  static const char* const types[] = {"none", "bool", "int", "float", "string", "dtype", "ints", "floats"};
  for (int32_t i = 0; tops_op_attr(op, i); ++i) {
    const tops_attr_info* attr = tops_op_attr(op, i);
    start(op, "attribute");
    printf(" %d is %s %s", i, types[attr->type], attr->name);
    if (attr->default_value) {
      printf(" =");
      print_value(attr->default_value);
    }
    puts("");
    for (int32_t j = 0; j < attr->choice_count; ++j) {
      start(op, attr->name);
      printf(" choice %d is %s\n", j, attr->choices[j]);
    }
  }
}

int main(void) {
  for (int32_t i = 0; i < tops_op_count(); ++i) {
    const tops_op* op = tops_op_at(i);
    print_demands(op);
    print_places(op, "input", tops_op_input);
    print_places(op, "output", tops_op_output);
    print_legal_inputs(op);
    print_attributes(op);
    print_in_place(op, "", tops_op_output, tops_op_input);
    print_gradients(op);
    print_in_place(op, "d", tops_op_input, tops_op_output);
    print_abilities(op);
  }
  return 0;
}
