#include "runtime/shapes.h"

#include "runtime/system.h"

static const int64_t kOverflow = INT64_MIN;

static int64_t Evaluate(const HoneFormula* formula, const int64_t* values) {
  if (formula->operation == kHoneConstant) return formula->left;
  const int64_t a = values[formula->left];
  const int64_t b = values[formula->right];
  if (a == kOverflow || b == kOverflow) return kOverflow;
  int64_t result;
  switch (formula->operation) {
    case kHoneAdd:
      return __builtin_add_overflow(a, b, &result) ? kOverflow : result;
    case kHoneMultiply:
      return __builtin_mul_overflow(a, b, &result) ? kOverflow : result;
    case kHoneDivide:
      return b < 1 ? a : a / b - (a % b < 0);
    case kHoneMinimum:
      return a < b ? a : b;
    default:
      return a < b ? b : a;
  }
}

void hone_evaluate_formulas(const HoneBlock* block, int64_t* values) {
  for (int64_t i = 0; i < block->num_formulas; ++i) {
    values[block->formulas[i].result] = Evaluate(&block->formulas[i], values);
  }
}

static bool ReadSizes(const HoneProgram* program, const int64_t* const* shapes, int64_t* values,
                      HoneMessage message) {
  for (int64_t i = 0; i < program->num_sizes; ++i) {
    const HoneSize* size = &program->sizes[i];
    if (size->input < 0) continue;
    values[i] = shapes[size->input][size->axis];
    if (values[i] >= size->min && values[i] <= size->max) continue;
    snprintf(message.text, message.capacity,
             "input \"%.200s\" has size %ld on axis %ld; the library takes %.200s from %ld to %ld",
             program->model.inputs[size->input].name, values[i], size->axis, size->name, size->min,
             size->max);
    return false;
  }
  return true;
}

static bool CheckInput(const HoneProgram* program, int input, const int64_t* shape,
                       const int64_t* values, HoneMessage message) {
  const HoneTensor* tensor = &program->model.inputs[input];
  const int64_t* extents = values + program->ports[input].first_extent;
  int axis = 0;
  while (axis < tensor->rank && shape[axis] == extents[axis]) ++axis;
  if (axis == tensor->rank) return true;
  const int length =
      snprintf(message.text, message.capacity, "input \"%.150s\" has size %ld on axis %d; ",
               tensor->name, shape[axis], axis);
  message = (HoneMessage){message.text + length, message.capacity - length};
  /* Each extent is a formula that copies another value, which may be a size. */
  const HoneFormula* copy = program->blocks[0].formulas;
  while (copy->result != extents + axis - values) ++copy;
  const int64_t source = copy->left;
  if (source < program->num_sizes) {
    const HoneSize* size = &program->sizes[source];
    snprintf(message.text, message.capacity, "%.100s is %ld on axis %ld of input \"%.150s\"",
             size->name, extents[axis], size->axis, program->model.inputs[size->input].name);
  } else {
    snprintf(message.text, message.capacity, "%s only %ld",
             tensor->shape[axis] < 0 ? "the other sizes allow" : "the library takes",
             extents[axis]);
  }
  return false;
}

bool hone_check_requirements(const HoneProgram* program, const HoneBlock* block,
                             const int64_t* values, HoneMessage message) {
  for (int64_t i = 0; i < block->num_requirements; ++i) {
    const HoneRequirement* requirement = &block->requirements[i];
    if (values[requirement->condition] >= 0) continue;
    size_t used = snprintf(message.text, message.capacity, "%.350s", requirement->message);
    for (const int64_t* size = requirement->sizes; *size >= 0 && used < message.capacity; ++size) {
      used += snprintf(message.text + used, message.capacity - used, "%s %s=%ld",
                       size == requirement->sizes ? "; this run has" : ",",
                       program->sizes[*size].name, values[*size]);
    }
    return false;
  }
  return true;
}

static bool ReadKeptSizes(const HoneProgram* program, const int64_t* kept, int64_t* values,
                          HoneMessage message) {
  for (int64_t i = 0; i < program->num_sizes; ++i) {
    const HoneSize* size = &program->sizes[i];
    if (size->kept < 0) continue;
    values[i] = kept ? kept[size->kept] : size->min;
    if (values[i] >= size->min && values[i] <= size->max) continue;
    snprintf(message.text, message.capacity,
             "the state has reached %.200s=%ld; the library takes it from %ld to %ld", size->name,
             values[i], size->min, size->max);
    return false;
  }
  return true;
}

static bool CheckStates(const HoneProgram* program, const int64_t* kept, const int64_t* values,
                        HoneMessage message) {
  for (int64_t i = 0; kept && i < program->model.num_states; ++i) {
    const int64_t* has = kept + program->states[i].first_kept;
    const int64_t* needs = values + program->states[i].first_extent;
    for (int axis = 0; axis < program->model.states[i].rank; ++axis) {
      if (has[axis] == needs[axis]) continue;
      snprintf(
          message.text, message.capacity,
          "the state \"%.200s\" has size %ld on axis %d, where these inputs need %ld; reset it "
          "first",
          program->model.states[i].name, has[axis], axis, needs[axis]);
      return false;
    }
  }
  return true;
}

bool hone_resolve_shapes(const HoneProgram* program, const int64_t* const* shapes,
                         const int64_t* kept, int64_t* values, HoneMessage message) {
  for (int64_t i = shapes ? 0 : program->num_sizes; i < program->num_values; ++i) values[i] = -1;
  if (shapes && !ReadSizes(program, shapes, values, message)) return false;
  if (!ReadKeptSizes(program, kept, values, message)) return false;
  hone_evaluate_formulas(program->blocks, values);
  if (!CheckStates(program, kept, values, message)) return false;
  for (int input = 0; shapes && input < program->model.num_inputs; ++input) {
    const bool is_scalar = program->model.inputs[input].rank == 0;
    if (!is_scalar && !CheckInput(program, input, shapes[input], values, message)) return false;
  }
  return hone_check_requirements(program, program->blocks, values, message);
}
