/* A crawler on libcurl's multi interface and libxml2's SAX parser, which builds no tree.
 *
 *   curl_crawler SEED CONNECTIONS CA SKIPPED    crawl; job.py explains the arguments and the rules
 *   curl_crawler FILE CONNECTIONS CA            only fetch the URLs in FILE
 */
#define _GNU_SOURCE
#include <curl/curl.h>
#include <err.h>
#include <libxml/HTMLparser.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define SPACE " \t\r\n\f"

static void *resize(void *memory, size_t size) {
    if (!(memory = realloc(memory, size))) err(1, "realloc");
    return memory;
}

/* ---- Sets of strings: open addressing over 64-bit FNV-1a hashes, so no string is kept. ---- */

typedef struct { uint64_t *slots; size_t size, count; } Set;

static const uint64_t NO_HASH = 0xcbf29ce484222325;

static uint64_t hash(uint64_t so_far, const char *text, size_t length) {
    while (length--) so_far = (so_far ^ (unsigned char)*text++) * 0x100000001b3;
    return so_far;
}

/* Add a key, and say whether it is new. */
static bool add(Set *set, uint64_t key) {
    if (set->count * 2 >= set->size) {
        Set bigger = {.size = set->size ? set->size * 2 : 4096};
        if (!(bigger.slots = calloc(bigger.size, sizeof key))) err(1, "calloc");
        for (size_t i = 0; i < set->size; i++)
            if (set->slots[i]) add(&bigger, set->slots[i]);
        free(set->slots);
        *set = bigger;
    }
    size_t mask = set->size - 1, i = (key ^ key >> 32) & mask;
    for (; set->slots[i]; i = (i + 1) & mask)
        if (set->slots[i] == key) return false;
    set->slots[i] = key;
    set->count++;
    return true;
}

/* ---- robots.txt: the rules for "*", of which the longest match wins (RFC 9309). ---- */

static struct { char *pattern; bool allow; } *rules;
static size_t rule_count;

static void read_robots(char *text) {
    bool ours = false, in_agents = false;
    text += strspn(text, "\xef\xbb\xbf"); /* A byte order mark. */
    for (char *line; (line = strsep(&text, "\r\n"));) {
        char name[16], value[2048] = "";
        if (sscanf(line, " %15[A-Za-z-] : %2047[^# \t]", name, value) < 1) continue;
        bool agent = !strcasecmp(name, "user-agent"), allow = !strcasecmp(name, "allow");
        if (agent) {
            ours = (ours && in_agents) || !strcmp(value, "*");
            in_agents = true;
        } else if (allow || !strcasecmp(name, "disallow")) {
            in_agents = false;
            if (!ours || !*value) continue;
            rules = resize(rules, (rule_count + 1) * sizeof *rules);
            rules[rule_count].pattern = strdup(value);
            rules[rule_count++].allow = allow;
        }
    }
}

static bool matches(const char *pattern, const char *target) {
    const char *after_star = NULL, *resume = NULL;
    while (*pattern) {
        if (*pattern == '*') after_star = ++pattern, resume = target;
        else if (!strcmp(pattern, "$") && !*target) break;
        else if (*pattern == *target) pattern++, target++;
        else if (after_star && *resume) pattern = after_star, target = ++resume;
        else return false;
    }
    return true;
}

static bool robots_allow(const char *target) {
    size_t best = 1; /* Twice the rule's length, plus one for Allow, which wins a tie. */
    for (size_t i = 0; i < rule_count; i++) {
        size_t rank = 2 * strlen(rules[i].pattern) + rules[i].allow;
        if (rank > best && matches(rules[i].pattern, target)) best = rank;
    }
    return best % 2;
}

/* ---- The frontier. ---- */

static char **queue, *origin, *skipped;
static size_t queued, started, room;
static Set seen_urls, seen_links;

static void enqueue(const char *url) {
    if (queued == room) queue = resize(queue, (room = 2 * room + 1024) * sizeof *queue);
    queue[queued++] = strdup(url);
}

static bool has_skipped_extension(const char *target) {
    size_t path = strcspn(target, "?");
    const char *dot = memrchr(target, '.', path);
    char extension[16];
    if (!dot) return false;
    snprintf(extension, sizeof extension, ",%.*s,", (int)(target + path - dot - 1), dot + 1);
    return strcasestr(skipped, extension);
}

static void admit(const char *url) {
    size_t length = strlen(origin);
    if (strncmp(url, origin, length) || url[length] != '/') return;
    if (!add(&seen_urls, hash(NO_HASH, url, strlen(url)))) return;
    if (!has_skipped_extension(url + length) && robots_allow(url + length)) enqueue(url);
}

/* ---- Links. ---- */

static CURLU *base;
static uint64_t base_hash, directory_hash;

static void set_base(const char *reference) {
    char *url;
    if (curl_url_set(base, CURLUPART_URL, reference, 0)) return;
    curl_url_set(base, CURLUPART_FRAGMENT, NULL, 0);
    if (curl_url_get(base, CURLUPART_URL, &url, 0)) return;
    base_hash = hash(NO_HASH, url, strlen(url));
    directory_hash = hash(NO_HASH, url, (char *)memrchr(url, '/', strcspn(url, "?")) - url);
    curl_free(url);
}

/* libcurl can do this too, but some versions write lower-case hex, which is another URL. */
static char *percent_encoded(const char *link, size_t length) {
    char *encoded = resize(NULL, 3 * length + 1), *end = encoded;
    for (const unsigned char *byte = (const unsigned char *)link; length--; byte++) {
        if (*byte > ' ' && *byte <= '~') *end++ = *byte;
        else end += sprintf(end, "%%%02X", *byte);
    }
    *end = '\0';
    return encoded;
}

static void follow(const char *link) {
    if (!link) return;
    link += strspn(link, SPACE);
    size_t length = strcspn(link, "#");
    while (length && strchr(SPACE, link[length - 1])) length--;
    /* Most links were on the page before: drop those without parsing them. */
    uint64_t context = *link == '?' ? base_hash : directory_hash;
    if (!length || !add(&seen_links, hash(hash(context, "#", 1), link, length))) return;

    char *reference = percent_encoded(link, length), *url;
    CURLU *resolved = curl_url_dup(base);
    if (!curl_url_set(resolved, CURLUPART_URL, reference, 0) &&
        !curl_url_get(resolved, CURLUPART_URL, &url, 0)) {
        admit(url);
        curl_free(url);
    }
    curl_url_cleanup(resolved);
    free(reference);
}

static void follow_refresh(const char *content) {
    char link[2048];
    content += strspn(content, "0123456789.;," SPACE);
    if (!strncasecmp(content, "url=", 4)) content += 4;
    if (sscanf(content + strspn(content, "'\""), "%2047[^'\"]", link) == 1) follow(link);
}

static const char *attribute(const xmlChar **pairs, const char *name) {
    for (; pairs && *pairs; pairs += 2)
        if (!strcmp((const char *)pairs[0], name)) return (const char *)pairs[1];
    return NULL;
}

static void on_element(void *, const xmlChar *name, const xmlChar **pairs) {
    const char *tag = (const char *)name, *value;
    if (!pairs) return;
    if (!strcmp(tag, "a") || !strcmp(tag, "area")) {
        follow(attribute(pairs, "href"));
    } else if (!strcmp(tag, "frame") || !strcmp(tag, "iframe")) {
        follow(attribute(pairs, "src"));
    } else if (!strcmp(tag, "base") && (value = attribute(pairs, "href"))) {
        set_base(value);
    } else if (!strcmp(tag, "meta") && (value = attribute(pairs, "http-equiv"))) {
        if (!strcasecmp(value, "refresh") && (value = attribute(pairs, "content")))
            follow_refresh(value);
    }
}

static void find_links(const char *html, size_t size) {
    static htmlParserCtxtPtr parser;
    if (!parser) {
        parser = htmlNewParserCtxt();
        *parser->sax = (htmlSAXHandler){.startElement = on_element};
    }
    int options = HTML_PARSE_NOERROR | HTML_PARSE_NOWARNING | HTML_PARSE_NONET;
    htmlCtxtReadMemory(parser, html, size, NULL, "UTF-8", options | HTML_PARSE_IGNORE_ENC);
}

/* ---- Transfers: one handle and one buffer for each connection, used again and again. ---- */

typedef struct { CURL *handle; char *url, *body; size_t size, room; } Transfer;

static size_t on_data(char *data, size_t, size_t size, void *context) {
    Transfer *transfer = context;
    if (transfer->size + size >= transfer->room)
        transfer->body = resize(transfer->body, transfer->room = 2 * (transfer->size + size) + 1);
    memcpy(transfer->body + transfer->size, data, size);
    transfer->body[transfer->size += size] = '\0';
    return size;
}

static Transfer *new_transfer(const char *ca) {
    Transfer *transfer = resize(NULL, sizeof *transfer);
    CURL *handle = curl_easy_init();
    *transfer = (Transfer){.handle = handle};
    curl_easy_setopt(handle, CURLOPT_PRIVATE, transfer);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(handle, CURLOPT_ACCEPT_ENCODING, "");
    curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, 256 * 1024L);
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_PROXY, "");
    if (*ca) {
        curl_easy_setopt(handle, CURLOPT_CAINFO, ca);
        curl_easy_setopt(handle, CURLOPT_CAPATH, NULL);
    }
    return transfer;
}

static void start(CURLM *multi, Transfer *transfer, char *url) {
    transfer->url = url;
    transfer->size = 0;
    curl_easy_setopt(transfer->handle, CURLOPT_URL, url);
    curl_multi_add_handle(multi, transfer->handle);
}

static long status_of(Transfer *transfer) {
    long status;
    curl_easy_getinfo(transfer->handle, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static void on_page(Transfer *page) {
    long status = status_of(page);
    printf("{\"url\": \"%s\", \"status\": %ld, \"size\": %zu}\n", page->url, status, page->size);
    if (!skipped) return; /* Only fetching. */
    char *type, *location;
    curl_easy_getinfo(page->handle, CURLINFO_CONTENT_TYPE, &type);
    curl_easy_getinfo(page->handle, CURLINFO_REDIRECT_URL, &location);
    set_base(page->url);
    follow(location);
    if (status / 100 == 2 && page->size && type && strstr(type, "html"))
        find_links(page->body, page->size);
}

static void on_robots(Transfer *robots) {
    if (status_of(robots) == 200 && robots->size) read_robots(robots->body);
}

static Transfer **idle;
static int connections, idle_count;

/* Fetch until the queue is empty. */
static void run(CURLM *multi, void (*on_reply)(Transfer *)) {
    while (started < queued || idle_count < connections) {
        while (started < queued && idle_count) start(multi, idle[--idle_count], queue[started++]);
        int count;
        curl_multi_perform(multi, &count);
        CURLMsg *done = curl_multi_info_read(multi, &count);
        if (!done) curl_multi_poll(multi, NULL, 0, 1000, NULL);
        for (; done; done = curl_multi_info_read(multi, &count)) {
            Transfer *transfer;
            curl_easy_getinfo(done->easy_handle, CURLINFO_PRIVATE, &transfer);
            if (done->data.result)
                errx(1, "%s: %s", transfer->url, curl_easy_strerror(done->data.result));
            curl_multi_remove_handle(multi, transfer->handle);
            on_reply(transfer);
            free(transfer->url);
            idle[idle_count++] = transfer;
        }
    }
}

int main(int argc, char **argv) {
    if (argc < 4) errx(2, "usage: curl_crawler SEED-or-FILE CONNECTIONS CA [SKIPPED]");
    curl_global_init(CURL_GLOBAL_DEFAULT);
    CURLM *multi = curl_multi_init();
    connections = atoi(argv[2]);
    curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, (long)connections);
    idle = resize(NULL, connections * sizeof *idle);
    while (idle_count < connections) idle[idle_count++] = new_transfer(argv[3]);

    char *seed = argv[1], *robots, line[8192];
    if (argc > 4) {
        base = curl_url();
        origin = strndup(seed, strchrnul(strstr(seed, "//") + 2, '/') - seed);
        if (asprintf(&skipped, ",%s,", argv[4]) < 0) err(1, "asprintf");
        if (asprintf(&robots, "%s/robots.txt", origin) < 0) err(1, "asprintf");
        enqueue(robots);
        run(multi, on_robots);
        admit(seed);
    } else {
        FILE *list = fopen(argv[1], "r");
        if (!list) err(1, "%s", argv[1]);
        while (fscanf(list, "%8191s", line) == 1) enqueue(line);
    }
    run(multi, on_page);
}
