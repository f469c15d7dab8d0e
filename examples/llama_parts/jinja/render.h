/* Runs the part of Jinja that chat templates use, with the settings of Transformers. Whatever it cannot
 * render as Jinja would is an error. */
#ifndef LLAMA_JINJA_RENDER_H
#define LLAMA_JINJA_RENDER_H

#include "builtins.h"
#include "parser.h"

/* The template, each turn of a loop, each call of a macro and each CAPTURE have one. */
typedef struct Frame {
  Value variables;
  const struct Frame* outer;
} Frame;

/* What the template is given. */
static Value given_variables;

static Value evaluate(const Tree* tree, const Frame* frame);
static const Tree* execute(const Tree* statements, const Frame* frame, Builder* out);

/* ---- Expressions --------------------------------------------------------------------------------------- */

/* If a frame's first use of a given variable is to set it, Jinja hides the given value from the inner frames
 * that come before. To refuse that, a frame notes under this key whether only inner ones have read it. */
static const char* note_on(Value key) { return text_of(operate("~", new_string(" "), key)); }

static Value look_up(Value key, const Frame* frame) {
  for (const Frame* at = frame; at != NULL; at = at->outer) {
    Value value = json_object_get(at->variables, text_of(key));
    if (value != NULL) return value;
  }
  Value given = json_object_get(given_variables, text_of(key));
  if (given != NULL) {
    const char* note = note_on(key);
    for (const Frame* at = frame; at != NULL; at = at->outer) {
      if (at == frame || json_object_get(at->variables, note) == NULL)
        put(at->variables, note, json_boolean(at != frame));
    }
    return given;
  }
  if (is_among(text_of(key), GLOBAL_FUNCTIONS)) return box(FUNCTION, push(new_list(), key));
  if (is_among(text_of(key), "caller kwargs self varargs")) reject("'%s' is not supported", text_of(key));
  return new_undefined(text_of(key));
}

static Value collect(const Tree* tree, const Frame* frame) {
  const char bracket = *text_of(tree->value);
  Value items = bracket == '{' ? new_dict() : new_list();
  for (const Tree* each = tree->a; each != NULL; each = each->next) {
    Value value = evaluate(each, frame);
    if (bracket == '{') {
      each = each->next;
      put(items, text_of(value), evaluate(each, frame));
    } else {
      push(items, value);
    }
  }
  return bracket == '(' ? box(TUPLE, items) : items;
}

static Value capture(const Tree* statements, const Frame* frame) {
  Builder out = {0};
  if (execute(statements, frame, &out) != NULL) reject("break or continue is outside a loop");
  return built(&out);
}

/* A MACRO holds the place of its tree. It sees the template's variables, and not its caller's. */
static Value call_macro(const Tree* macro, const Call* call, const Frame* frame) {
  while (frame->outer != NULL) frame = frame->outer;
  const Frame inner = {new_dict(), frame};
  size_t place = 0, bound = 0;
  for (const Tree* parameter = macro->a; parameter != NULL; parameter = parameter->next) {
    const char* name = text_of(parameter->value);
    Value value = json_array_get(call->positional, place++);
    if (value == NULL) value = json_object_get(call->named, name);
    bound += value != NULL;
    if (value == NULL) value = parameter->a != NULL ? evaluate(parameter->a, &inner) : new_undefined(name);
    put(inner.variables, name, value);
  }
  if (bound != json_array_size(call->positional) + json_object_size(call->named)) {
    reject("the macro '%s' does not take these arguments", text_of(macro->value));
  }
  return capture(macro->b, &inner);
}

static Value apply(const Tree* tree, Value subject, const Frame* frame) {
  Call call = {json_string_value(tree->value), subject, new_list(), new_dict(), {0}};
  for (const Tree* each = tree->b; each != NULL; each = each->next) {
    if (each->syntax == NAMED) {
      put(call.named, text_of(each->value), evaluate(each->a, frame));
    } else {
      push(call.positional, evaluate(each, frame));
    }
  }
  if (tree->syntax == FILTER) return apply_filter(&call);
  if (tree->syntax == TEST) return json_boolean(apply_test(&call));
  Value callee = unbox(expect(subject, MACRO | FUNCTION, "calling a function"));
  if (is_a(subject, MACRO)) return call_macro(&trees.at[integer_of(callee)], &call, frame);
  call.name = text_of(json_array_get(callee, 0));
  call.self = json_array_get(callee, 1);
  return call.self != NULL ? apply_method(&call) : apply_function(&call);
}

/* For a node whose first operand, `a`, is evaluated before anything else. */
static Value finish(const Tree* tree, Value a, const Frame* frame) {
  switch (tree->syntax) {
    case ATTRIBUTE:
      return attribute(a, tree->value);
    case SUBSCRIPT:
      return subscript(a, evaluate(tree->b, frame));
    case SLICE: {
      Value start = evaluate(tree->b, frame), stop = evaluate(tree->c, frame);
      return slice(a, start, stop, evaluate(tree->d, frame));
    }
    case NEGATION:
      return json_boolean(!is_true(a));
    case CHOICE:
      return evaluate(is_true(a) ? tree->b : tree->c, frame);
    case BINARY:
      if (!is_among(text_of(tree->value), "and or"))
        return operate(text_of(tree->value), a, evaluate(tree->b, frame));
      return is_true(a) == same(text_of(tree->value), "or") ? a : evaluate(tree->b, frame);
    case COMPARISON:
      for (const Tree* each = tree->b; each != NULL; each = each->next) {
        Value b = evaluate(each->a, frame);
        if (!compare(text_of(each->value), a, b)) return json_false();
        a = b;
      }
      return json_true();
    default:
      return apply(tree, a, frame);
  }
}

static Value evaluate(const Tree* tree, const Frame* frame) {
  jinja.line = tree->line;
  if (tree->syntax == UNSUPPORTED) reject("%s is not supported", text_of(tree->value));
  nest();
  Value value = tree->syntax == CONSTANT     ? tree->value
                : tree->syntax == VARIABLE   ? look_up(tree->value, frame)
                : tree->syntax == COLLECTION ? collect(tree, frame)
                : tree->syntax == CAPTURE    ? capture(tree->a, &(Frame){new_dict(), frame})
                                             : finish(tree, evaluate(tree->a, frame), frame);
  --jinja.nesting;
  return value;
}

/* ---- Statements ---------------------------------------------------------------------------------------- */

static void assign(const Tree* target, Value value, const Frame* frame) {
  if (target->syntax == VARIABLE) {
    const char* name = text_of(target->value);
    if (json_object_get(given_variables, name) != NULL &&
        is_true(json_object_get(frame->variables, note_on(target->value)))) {
      reject("setting '%s' after only a loop or a macro has read it is not supported", name);
    }
    put(frame->variables, name, value);
  } else if (target->syntax == ATTRIBUTE) {
    Value object = expect(evaluate(target->a, frame), NAMESPACE, "setting an attribute of a namespace");
    put(unbox(object), text_of(target->value), value);
  } else {
    if (target->syntax != COLLECTION) reject("only names can be set");
    Value items = items_of(value);
    size_t count = 0;
    for (const Tree* each = target->a; each != NULL; each = each->next, ++count) {
      if (count < json_array_size(items)) assign(each, json_array_get(items, count), frame);
    }
    if (count != json_array_size(items))
      reject("%zu values cannot go to %zu names", json_array_size(items), count);
  }
}

/* Starts a turn of the loop in `inner`, and says whether the item meets the loop's condition. */
static int admits(const Tree* loop, Value each, Frame* inner) {
  inner->variables = new_dict();
  assign(loop->a, each, inner);
  return loop->c == NULL || is_true(evaluate(loop->c, inner));
}

/* loop.last needs the condition's results early, but Jinja finds them late. So they are found twice. */
static const Tree* execute_loop(const Tree* loop, const Frame* frame, Builder* out) {
  Value items = items_of(evaluate(loop->b, frame)), kept = loop->c != NULL ? new_list() : items;
  Frame inner = {NULL, frame};
  FOR_ITEMS(each, items) {
    if (loop->c != NULL && admits(loop, each, &inner)) push(kept, each);
  }
  int64_t turn = 0;
  int has_finished_a_turn = 0;
  FOR_ITEMS(each, items) {
    const int is_kept = json_array_get(kept, (size_t)turn) == each;
    if (admits(loop, each, &inner) != is_kept)
      reject("a loop that changes its own condition is not supported");
    if (!is_kept) continue;
    put(inner.variables, "loop", box(LOOP, new_pair(kept, new_integer(turn++))));
    const Tree* jump = execute(loop->d, &inner, out);
    has_finished_a_turn |= jump == NULL;
    if (jump != NULL && jump->syntax == BREAK) break;
  }
  return has_finished_a_turn ? NULL : execute(loop->otherwise, &(Frame){new_dict(), frame}, out);
}

/* Returns the BREAK or CONTINUE at which it stopped, or null. */
static const Tree* execute(const Tree* statements, const Frame* frame, Builder* out) {
  const Tree* jump = NULL;
  nest();
  for (const Tree* tree = statements; tree != NULL && jump == NULL; tree = tree->next) {
    if (tree->syntax == IF) {
      jump = execute(is_true(evaluate(tree->a, frame)) ? tree->b : tree->c, frame, out);
    } else if (tree->syntax == FOR) {
      jump = execute_loop(tree, frame, out);
    } else if (tree->syntax == SET) {
      assign(tree->a, evaluate(tree->b, frame), frame);
    } else if (tree->syntax == DEFINE) {
      if (frame->outer != NULL) reject("a macro inside a loop or a macro is not supported");
      put(frame->variables, text_of(tree->value), box(MACRO, new_integer(tree - trees.at)));
    } else if (tree->syntax == BREAK || tree->syntax == CONTINUE) {
      jump = tree;
    } else {
      add_text(out, text_of(string_of(evaluate(tree, frame))));
    }
  }
  --jinja.nesting;
  return jump;
}

/* ---- The whole template -------------------------------------------------------------------------------- */

/* `variables` is a JSON object with no real numbers, which this frees. Its strings have about `input_size`
 * bytes. `origin` is for messages. */
static char* render(const char* source, json_t* variables, size_t input_size, const char* origin) {
  jinja.origin = origin;
  jinja.line = 1;
  jinja.budget = ((size_t)32 << 20) + 128 * input_size;
  jinja.pool = allocated(json_array());
  given_variables = pooled(variables);
  trees.at = zeros(MAX_TREES, sizeof(Tree));
  trees.count = 0;
  if (!is_utf8(source)) reject("it is not valid UTF-8");
  Lexer lexer = start_lexer(source);
  Value result = capture(parse_statements(&lexer, ""), &(Frame){new_dict(), NULL});
  char* text = formatted("%s", json_string_value(result));
  /* Emptying them all first breaks the cycles, and keeps Jansson from recursing down a deep list. */
  for (size_t i = 0; i < json_array_size(jinja.pool); ++i) {
    json_object_clear(json_array_get(jinja.pool, i));
    json_array_clear(json_array_get(jinja.pool, i));
  }
  json_decref(jinja.pool);
  free(trees.at);
  return text;
}

#endif
