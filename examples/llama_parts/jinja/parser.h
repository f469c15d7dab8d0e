/* A template's syntax tree, by recursive descent. */
#ifndef LLAMA_JINJA_PARSER_H
#define LLAMA_JINJA_PARSER_H

#include "lexer.h"
#include "operators.h"

/* The comments say what a node's value and its a, b, c and d are. Sequences are linked by `next`. */
typedef enum Syntax {
  CONSTANT,    /* the value */
  UNSUPPORTED, /* what is not, which is an error only if it is reached */
  VARIABLE,    /* name */
  COLLECTION,  /* "[", "(" or "{"; the items, with keys and values in turn */
  ATTRIBUTE,   /* name; object */
  SUBSCRIPT,   /* none; object, key */
  SLICE,       /* none; object, start, stop, step */
  CALL,        /* none; function, arguments */
  FILTER,      /* name; subject, arguments */
  TEST,        /* name; subject, arguments */
  NAMED,       /* name; its argument, or a parameter's default */
  NEGATION,    /* none; operand */
  BINARY,      /* operator; left, right */
  COMPARISON,  /* none; first operand, and the others as NAMED by their operators */
  CHOICE,      /* none; condition, if so, otherwise */
  CAPTURE,     /* none; statements, whose text it gives */
  /* Any node above is also a statement, which prints its value. */
  IF,     /* none; condition, statements, otherwise */
  FOR,    /* none; target, sequence, condition, statements, and `otherwise` */
  SET,    /* none; target, value */
  DEFINE, /* the macro's name; parameters, statements */
  BREAK,
  CONTINUE
} Syntax;

typedef struct Tree {
  Syntax syntax;
  int line;
  Value value;
  struct Tree *a, *b, *c, *d, *otherwise, *next;
} Tree;

enum { MAX_TREES = 100000 };

static struct {
  Tree* at;
  size_t count;
} trees;

static Tree* new_tree(Syntax syntax, Value value, Tree* a, Tree* b) {
  if (trees.count == MAX_TREES) reject("it is too long");
  trees.at[trees.count] = (Tree){.syntax = syntax, .line = jinja.line, .value = value, .a = a, .b = b};
  return &trees.at[trees.count++];
}

static Tree* new_constant(Value value) { return new_tree(CONSTANT, value, NULL, NULL); }

/* ---- Expressions --------------------------------------------------------------------------------------- */

static Tree* parse_expression(Lexer* in);

/* Up to and with the closing bracket. Between round ones, `name=value` is NAMED. */
static Tree* parse_items(Lexer* in, const char* closing) {
  Tree *first = NULL, **end = &first;
  for (; !sees(in, closing); end = &(*end)->next) {
    *end = parse_expression(in);
    if (*closing == '}') {
      take(in, ":");
      end = &(*end)->next;
      *end = parse_expression(in);
    } else if (*closing == ')' && (*end)->syntax == VARIABLE && takes(in, "=")) {
      *end = new_tree(NAMED, (*end)->value, parse_expression(in), NULL);
    }
    if (!sees(in, closing)) take(in, ",");
  }
  advance(in);
  return first;
}

/* One element, or a tuple of them if there is a comma. */
static Tree* parse_tuple(Lexer* in, Tree* (*parse_element)(Lexer*)) {
  Tree* first = parse_element(in);
  if (!sees(in, ",")) return first;
  for (Tree* last = first; takes(in, ",") && !sees(in, ") }} %}"); last = last->next)
    last->next = parse_element(in);
  return new_tree(COLLECTION, new_string("("), first, NULL);
}

static Tree* parse_primary(Lexer* in) {
  if (in->lexeme == LEX_FLOAT) return new_tree(UNSUPPORTED, take_any(in), NULL, NULL);
  if (in->lexeme == LEX_CONSTANT) {
    Value value = take_any(in);
    while (is_a(value, STRING) && in->lexeme == LEX_CONSTANT) value = operate("+", value, take_any(in));
    return new_constant(value);
  }
  if (takes(in, "[")) return new_tree(COLLECTION, new_string("["), parse_items(in, "]"), NULL);
  if (takes(in, "{")) return new_tree(COLLECTION, new_string("{"), parse_items(in, "}"), NULL);
  if (takes(in, "(")) {
    Tree* inner =
        sees(in, ")") ? new_tree(COLLECTION, new_string("("), NULL, NULL) : parse_tuple(in, parse_expression);
    take(in, ")");
    return inner;
  }
  if (takes(in, "true True")) return new_constant(json_true());
  if (takes(in, "false False")) return new_constant(json_false());
  if (takes(in, "none None")) return new_constant(json_null());
  return new_tree(VARIABLE, take(in, NULL), NULL, NULL);
}

static Tree* parse_bound(Lexer* in) {
  return sees(in, ": ]") ? new_constant(json_null()) : parse_expression(in);
}

static Tree* parse_postfix(Lexer* in, Tree* tree) {
  for (;;) {
    if (takes(in, "(")) {
      tree = new_tree(CALL, NULL, tree, parse_items(in, ")"));
    } else if (takes(in, ".")) {
      tree = is_a(in->value, INTEGER) ? new_tree(SUBSCRIPT, NULL, tree, new_constant(take_any(in)))
                                      : new_tree(ATTRIBUTE, take(in, NULL), tree, NULL);
    } else if (takes(in, "[")) {
      tree = new_tree(SUBSCRIPT, NULL, tree, parse_bound(in));
      if (takes(in, ":")) {
        tree->syntax = SLICE;
        tree->c = parse_bound(in);
        tree->d = takes(in, ":") ? parse_bound(in) : new_constant(json_null());
      }
      take(in, "]");
    } else {
      return tree;
    }
  }
}

static Tree* parse_filter(Lexer* in, Syntax syntax, Tree* subject) {
  Tree* tree = new_tree(syntax, take(in, NULL), subject, NULL);
  if (takes(in, "(")) {
    tree->b = parse_items(in, ")");
  } else if (syntax == TEST && (in->lexeme != LEX_WORD || sees(in, "[ {") || sees_name(in)) &&
             !sees(in, "else or and")) {
    tree->b = parse_postfix(in, parse_primary(in));
  }
  return tree;
}

static Tree* parse_filters(Lexer* in, Tree* tree) {
  while (sees(in, "| is")) {
    const int is_test = same(text_of(take_any(in)), "is"), is_negated = is_test && takes(in, "not");
    tree = parse_filter(in, is_test ? TEST : FILTER, tree);
    if (is_negated) tree = new_tree(NEGATION, NULL, tree, NULL);
  }
  return tree;
}

static Tree* parse_signed(Lexer* in) {
  if (!sees(in, "- +")) return parse_postfix(in, parse_primary(in));
  Value sign = take_any(in);
  return new_tree(BINARY, sign, new_constant(new_integer(0)), parse_postfix(in, parse_primary(in)));
}

/* The operators of a level bind more tightly than those of the levels before it. */
static Tree* parse_level(Lexer* in, size_t level) {
  static const char* const operators[] = {"or",  "and", "",         "== != < <= > >= in not",
                                          "+ -", "~",   "* / // %", "**"};
  enum { NEGATIONS = 2, COMPARISONS = 3 };
  if (level == sizeof operators / sizeof *operators) return parse_filters(in, parse_signed(in));
  nest();
  Tree* tree = level == NEGATIONS && takes(in, "not") ? new_tree(NEGATION, NULL, parse_level(in, level), NULL)
                                                      : parse_level(in, level + 1);
  if (level == COMPARISONS && sees(in, operators[level])) {
    tree = new_tree(COMPARISON, NULL, tree, NULL);
    for (Tree** end = &tree->b; sees(in, operators[level]); end = &(*end)->next) {
      Value op = take_any(in);
      if (same(text_of(op), "not")) take(in, "in");
      *end = new_tree(NAMED, op, parse_level(in, level + 1), NULL);
    }
  }
  while (sees(in, operators[level])) {
    Value op = take_any(in);
    tree = new_tree(BINARY, op, tree, parse_level(in, level + 1));
  }
  --jinja.nesting;
  return tree;
}

static Tree* parse_unconditional(Lexer* in) { return parse_level(in, 0); }

static Tree* parse_expression(Lexer* in) {
  nest();
  Tree* tree = parse_unconditional(in);
  while (takes(in, "if")) {
    tree = new_tree(CHOICE, NULL, parse_unconditional(in), tree);
    tree->c = takes(in, "else") ? parse_expression(in) : new_constant(new_undefined("a missing else"));
  }
  --jinja.nesting;
  return tree;
}

/* ---- Statements. Each starts after its tag's name, and stops before the last "%}". --------------------- */

static Tree* parse_statements(Lexer* in, const char* ends);

/* It stops before the name of the tag that ends the body, which is one of `ends`. */
static Tree* parse_body(Lexer* in, const char* ends) {
  take(in, "%}");
  return parse_statements(in, ends);
}

static Tree* parse_closed_body(Lexer* in, const char* end) {
  Tree* body = parse_body(in, end);
  take(in, end);
  return body;
}

static Tree* parse_if(Lexer* in) {
  nest();
  Tree* tree = new_tree(IF, NULL, parse_tuple(in, parse_unconditional), NULL);
  tree->b = parse_body(in, "elif else endif");
  if (!takes(in, "endif"))
    tree->c = same(text_of(take_any(in)), "elif") ? parse_if(in) : parse_closed_body(in, "endif");
  --jinja.nesting;
  return tree;
}

static Tree* parse_for(Lexer* in) {
  Tree* tree = new_tree(FOR, NULL, parse_tuple(in, parse_signed), NULL);
  take(in, "in");
  tree->b = parse_tuple(in, parse_unconditional);
  if (takes(in, "if")) tree->c = parse_expression(in);
  tree->d = parse_body(in, "else endfor");
  if (same(text_of(take_any(in)), "else")) tree->otherwise = parse_closed_body(in, "endfor");
  return tree;
}

static Tree* parse_statement(Lexer* in) {
  if (takes(in, "if")) return parse_if(in);
  if (takes(in, "for")) return parse_for(in);
  if (takes(in, "break")) return new_tree(BREAK, NULL, NULL, NULL);
  if (takes(in, "continue")) return new_tree(CONTINUE, NULL, NULL, NULL);
  if (takes(in, "generation")) return new_tree(CAPTURE, NULL, parse_closed_body(in, "endgeneration"), NULL);
  if (takes(in, "set")) {
    Tree* target = parse_tuple(in, parse_signed);
    if (takes(in, "=")) return new_tree(SET, NULL, target, parse_tuple(in, parse_expression));
    return new_tree(SET, NULL, target, new_tree(CAPTURE, NULL, parse_closed_body(in, "endset"), NULL));
  }
  if (!takes(in, "macro")) reject("the tag '%s' is misplaced or not supported", text_of(take(in, NULL)));
  Tree* tree = new_tree(DEFINE, take(in, NULL), NULL, NULL);
  take(in, "(");
  tree->a = parse_items(in, ")");
  tree->b = parse_closed_body(in, "endmacro");
  return tree;
}

/* With no `ends`, it reads the whole template. */
static Tree* parse_statements(Lexer* in, const char* ends) {
  Tree *first = NULL, **end = &first;
  nest();
  for (; in->lexeme != LEX_END; end = &(*end)->next) {
    if (in->lexeme == LEX_TEXT) {
      *end = new_constant(take_any(in));
    } else if (takes(in, "{{")) {
      *end = parse_tuple(in, parse_expression);
      take(in, "}}");
    } else {
      take(in, "{%");
      if (sees(in, ends)) break;
      *end = parse_statement(in);
      take(in, "%}");
    }
  }
  if (in->lexeme == LEX_END && *ends != '\0') reject("it ends where one of '%s' should be", ends);
  --jinja.nesting;
  return first;
}

#endif
