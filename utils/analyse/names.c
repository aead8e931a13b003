/*
 * A demangled name is a path of parts with "::" between them. A part is a word, which may have
 * <arguments> and (parameters), or a {lambda(...)#N}. Each argument is a path again.
 */
#include "analyse/names.h"

#include "base/vector.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { MOST_DEPTH = 64, MOST_LENGTH_WITH_ALL_ARGUMENTS = 48 };

#define VIA " via "

/* The namespaces of those who launch other people's code. */
static const char libraries[] =
    "@(std|cuda|thrust|cub|Kokkos|RAJA|camp|at|at_cuda_detail|c10|cutlass|cute)";
static const char functors[] = "@(*[Ff]unctor*|*Op?(s)|*_op|*_f|plus|minus|multiplies|negate|less|"
                               "greater|maximum|minimum)";
static const char plain_types[] = "@(*([0-9-])?(u)?(l|ll)|true|false|void|bool|signed|unsigned|@(?("
                                  "u)@(char|short|int|long)|float|"
                                  "double)?([1-4])|__half*|__nv_*|dim3|*OffsetCalculator)";

struct slice {
    const char *start, *end;
};

static int length_of(struct slice text)
{
    return (int)(text.end - text.start);
}

static int depth_change(char c)
{
    return (c == '<' || c == '(' || c == '{') - (c == '>' || c == ')' || c == '}');
}

/* The first `mark` outside all brackets, or the end. */
static const char *find(struct slice text, const char *mark)
{
    size_t size = strlen(mark);
    for (int depth = 0; text.start < text.end; depth += depth_change(*text.start++))
        if (!depth && (size_t)length_of(text) >= size && !memcmp(text.start, mark, size))
            break;
    return text.start;
}

/* Takes from the front of `rest` what comes before the next separator. */
static struct slice take(struct slice *rest, const char *separator)
{
    struct slice first = {rest->start, find(*rest, separator)};
    rest->start = first.end == rest->end ? rest->end : first.end + strlen(separator);
    return first;
}

static struct slice last_of(struct slice list, const char *separator)
{
    struct slice last = list;
    while (length_of(list))
        last = take(&list, separator);
    return last;
}

static struct slice word_of(struct slice part)
{
    const char *end = part.start;
    while (end < part.end && !strchr("<( *&", *end))
        end++;
    return (struct slice){part.start, end};
}

/* Without the brackets. */
static struct slice arguments_of(struct slice part)
{
    const char *open = word_of(part).end;
    if (open == part.end || *open != '<')
        return (struct slice){open, open};
    return (struct slice){open + 1, find((struct slice){open + 1, part.end}, ">")};
}

static bool matches(struct slice word, const char *pattern)
{
    char text[256];
    snprintf(text, sizeof text, "%.*s", length_of(word), word.start);
    return !fnmatch(pattern, text, FNM_EXTMATCH);
}

/* The part of a path before its first lambda; or all of it. */
static struct slice owner_of(struct slice path)
{
    return (struct slice){path.start, find(path, "::{lambda")};
}

static bool is_lambda(struct slice path)
{
    return owner_of(path).end != path.end;
}

static bool is_of_library(struct slice path)
{
    return find(path, "::") != path.end && matches(word_of(take(&path, "::")), libraries);
}

/* The path of a function's name, or an empty one unless the text is a demangled function. */
static struct slice path_of(const char *name)
{
    struct slice none = {name, name};
    const char *parameters = name;
    int depth = 0;
    for (const char *at = name; *at; at++) {
        parameters = !depth && *at == '(' ? at : parameters;
        depth += depth_change(*at);
        if (depth < 0 || depth > MOST_DEPTH)
            return none;
    }
    if (depth || parameters == name || parameters[-1] == ' ')
        return none;
    struct slice path = {name, parameters};
    /* A space ends the return type, unless it is that of "const::". */
    for (const char *space;
         (space = find(path, " ")) < path.end && strncmp(space, " const::", 8) != 0;)
        path.start = space + 1;
    return path;
}

static void print(FILE *out, struct slice text)
{
    fprintf(out, "%.*s", length_of(text), text.start);
}

/* A class, which begins with a capital or is a template, says more than its method. */
static void print_lambda(FILE *out, struct slice path)
{
    struct slice owner = owner_of(path), function = last_of(owner, "::");
    if (function.start > owner.start) {
        struct slice class = last_of((struct slice){owner.start, function.start - 2}, "::");
        if (isupper((unsigned char)*class.start) || length_of(arguments_of(class)) ||
            matches(word_of(function), "operator"))
            fprintf(out, "%.*s::", length_of(word_of(class)), class.start);
    }
    if (function.start == owner.start || !matches(word_of(function), "operator"))
        fprintf(out, "%.*s::", length_of(word_of(function)), function.start);
    fputs("lambda", out);
    for (path.start = owner.end; length_of(path);) {
        struct slice part = take(&path, "::");
        if (length_of(part) > 2 && *part.start == '{' && part.end[-1] == '}') {
            struct slice inside = {part.start + 1, part.end - 1};
            print(out, (struct slice){find(inside, "#"), inside.end});
        }
    }
}

// NOLINTNEXTLINE(misc-no-recursion): no deeper than MOST_DEPTH
static void print_with_arguments(FILE *out, struct slice path)
{
    struct slice last = last_of(path, "::"), arguments = arguments_of(last);
    if (is_lambda(path)) {
        print_lambda(out, path);
    } else if (!length_of(arguments)) {
        while (length_of(last) && last.end[-1] == ' ')
            last.end--;
        print(out, last);
    } else {
        print(out, word_of(last));
        for (const char *before = "<"; length_of(arguments); before = ", ") {
            fputs(before, out);
            print_with_arguments(out, take(&arguments, ", "));
        }
        fputc('>', out);
    }
}

struct telling {
    enum { NOTHING, CODE_OF_LIBRARY, OWN_TYPE, OWN_LAMBDA } rank;
    int depth;
    struct slice path;
};

static struct telling judge(struct slice path, int depth)
{
    struct slice word = word_of(last_of(path, "::"));
    struct telling telling = {NOTHING, depth, path};
    if (is_lambda(path))
        telling.rank = is_of_library(path) ? CODE_OF_LIBRARY : OWN_LAMBDA;
    else if (is_of_library(path))
        telling.rank = matches(word, functors) ? CODE_OF_LIBRARY : NOTHING;
    else if (length_of(word) && !matches(word, plain_types))
        telling.rank = OWN_TYPE;
    return telling;
}

/* A library wraps what it is given, so of equals the innermost tells most. */
// NOLINTNEXTLINE(misc-no-recursion): no deeper than MOST_DEPTH
static void search(struct slice path, int depth, struct telling *best)
{
    for (struct slice parts = owner_of(path); length_of(parts);) {
        for (struct slice arguments = arguments_of(take(&parts, "::")); length_of(arguments);) {
            struct telling found = judge(take(&arguments, ", "), depth);
            if (found.rank > best->rank ||
                (found.rank == best->rank && found.rank != OWN_TYPE && depth > best->depth))
                *best = found;
            search(found.path, depth + 1, best);
        }
    }
}

static struct telling telling_part_of(struct slice path)
{
    struct telling best = {.rank = NOTHING};
    search(path, 0, &best);
    return best;
}

/* Thrust has a "functor" in the namespace of each algorithm. */
static void print_type(FILE *out, struct slice path)
{
    struct slice last = last_of(path, "::");
    if (last.start > path.start && matches(word_of(last), "functor")) {
        print(out, word_of(last_of((struct slice){path.start, last.start - 2}, "::")));
        fputs("::", out);
    }
    print(out, word_of(last));
}

/* Whether a kernel only runs what it was given. */
static bool is_launcher(struct slice path, struct telling telling)
{
    return telling.rank != NOTHING && (is_lambda(telling.path) || is_of_library(path));
}

/* What tells most comes first, since a name that does not fit loses its end. */
static void print_with_telling_part(FILE *out, struct slice path)
{
    if (is_lambda(path)) { /* as the host's code can be */
        print_lambda(out, path);
        return;
    }
    struct telling telling = telling_part_of(path);
    struct slice kernel = word_of(last_of(path, "::"));
    bool leads = is_launcher(path, telling);
    if (!leads)
        print(out, kernel);
    if (telling.rank == NOTHING)
        return;
    fputs(leads ? "" : "<", out);
    if (is_lambda(telling.path))
        print_lambda(out, telling.path);
    else
        print_type(out, telling.path);
    fputs(leads ? VIA : ">", out);
    if (leads)
        print(out, kernel);
}

static void print_function(FILE *out, struct slice path)
{
    struct telling telling = telling_part_of(path);
    if (is_launcher(path, telling))
        path = telling.path;
    const char *before = "";
    for (path = owner_of(path); length_of(path);) {
        struct slice word = word_of(take(&path, "::"));
        if (!length_of(word) /* "(anonymous namespace)" */ ||
            (*before && matches(word, "operator")))
            continue;
        fprintf(out, "%s%.*s", before, length_of(word), word.start);
        before = "::";
    }
}

static char *printed(void (*print_path)(FILE *, struct slice), const char *name)
{
    struct slice path = path_of(name);
    if (!length_of(word_of(last_of(path, "::"))))
        return strdup(name);
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    print_path(out, path);
    fclose(out);
    return text;
}

static void print_bare(FILE *out, struct slice path)
{
    print(out, word_of(last_of(path, "::")));
}

char *ch_name_bare(const char *name)
{
    char *bare = printed(print_bare, name);
    if (bare)
        bare[strcspn(bare, "<")] = '\0';
    return bare;
}

char *ch_name_short(const char *name)
{
    char *whole = printed(print_with_arguments, name);
    if (!whole || (strlen(whole) <= MOST_LENGTH_WITH_ALL_ARGUMENTS && !strstr(whole, "::lambda")))
        return whole;
    free(whole);
    return printed(print_with_telling_part, name);
}

char *ch_name_function(const char *name)
{
    return printed(print_function, name);
}

/* Digits that touch a letter, as in "conv2d", belong to their word. */
char *ch_name_without_numbers(const char *name)
{
    static const char *const pytorch_details[] = {", seq = ", ", op_id = ", ", sizes = "};
    char *text = strdup(name), *to = text;
    if (!text)
        return NULL;
    const char *end = name + strlen(name);
    for (size_t i = 0; i < CH_COUNT_OF(pytorch_details); i++) {
        const char *details = strstr(name, pytorch_details[i]);
        end = details ? CH_MIN(end, details) : end;
    }
    for (const char *at = name; at < end;) {
        size_t digits = strspn(at, "0123456789");
        if (digits && (at == name || !isalnum((unsigned char)at[-1])) &&
            !isalpha((unsigned char)at[digits])) {
            *to++ = '#';
            at += digits;
        } else {
            *to++ = *at++;
        }
    }
    *to = '\0';
    return text;
}

static bool is_in_word(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

/* The word that begins there, or else one character. */
static struct slice word_at(const char *text)
{
    const char *end = text;
    while (is_in_word(*end))
        end++;
    return (struct slice){text, end == text && *end ? end + 1 : end};
}

static int compare_words(const void *left, const void *right, void *place)
{
    struct slice a = word_at(((const struct ch_named *)left)->name + *(size_t *)place);
    struct slice b = word_at(((const struct ch_named *)right)->name + *(size_t *)place);
    int order = length_of(a) - length_of(b);
    return order ? order : memcmp(a.start, b.start, (size_t)length_of(a));
}

static int compare_short_names(const void *left, const void *right, void *unused)
{
    (void)unused;
    return strcmp(*((const struct ch_named *)left)->short_name,
                  *((const struct ch_named *)right)->short_name);
}

static size_t find_first_difference(const struct ch_named *items, size_t count)
{
    size_t place = 0;
    for (size_t step; (step = (size_t)length_of(word_at(items->name + place))); place += step)
        for (size_t i = 1; i < count; i++)
            if (compare_words(items, &items[i], &place) != 0)
                return place;
    return place;
}

/* An argument is known by the last word of its path, as "c10::Half" is by "Half". */
static struct slice argument_at(const char *name, size_t place)
{
    struct slice word = word_at(name + place);
    int depth = 0;
    for (size_t i = 0; i < place; i++)
        depth += depth_change(name[i]);
    while (depth > 0 && !strncmp(word.end, "::", 2) && is_in_word(word.end[2]))
        word = word_at(word.end + 2);
    return word;
}

static ch_status add_word(struct ch_named *item, size_t place, bool is_first)
{
    char *old = *item->short_name, *longer;
    const char *via = strstr(old, VIA), *rest = via ? via : old + strlen(old);
    bool has_list = !is_first && rest > old && rest[-1] == ']';
    struct slice word = is_first ? argument_at(item->name, place) : word_at(item->name + place);
    if (asprintf(&longer, "%.*s%s%.*s]%s", (int)(rest - old) - has_list, old,
                 has_list ? ", " : " [", length_of(word), word.start, rest) < 0)
        return ch_fail_memory();
    free(old);
    *item->short_name = longer;
    return CH_OK;
}

/* Each round after the first splits every group of equal short names, so the rounds come to an end.
 */
ch_status ch_names_distinguish(struct ch_named *items, size_t count)
{
    for (bool is_first = true, has_equals = count > 1; has_equals; is_first = false) {
        has_equals = false;
        qsort_r(items, count, sizeof *items, compare_short_names, NULL);
        for (size_t first = 0, end = 0; first < count; first = end) {
            while (end < count && !compare_short_names(&items[first], &items[end], NULL))
                end++;
            if (end - first == 1)
                continue;
            has_equals = true;
            size_t place = find_first_difference(&items[first], end - first);
            for (size_t i = first; i < end; i++)
                CH_TRY(add_word(&items[i], place, is_first));
        }
    }
    return CH_OK;
}
