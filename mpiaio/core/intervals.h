/* A set of address ranges that finds those which meet a given range, in logarithmic time.
 *
 * It is a treap, ordered by `low`, in which each node knows the largest `high` of its subtree.
 * Most ranges leave before anybody searches, so a new one waits in a list until somebody does.
 * The nodes lie inside their owners, so nothing is allocated. */
#pragma once
#include <stddef.h>
#include <stdint.h>

typedef struct Interval {
    struct Interval *left, *right; /* in the list: the previous one and the next */
    int64_t low, high, highest;
    void *owner; /* NULL while it is in no set */
} Interval;

typedef struct {
    Interval *tree, *list;
} Intervals;

#define INTERVAL_LISTED INT64_MIN /* as `highest` */

static inline int interval_precedes(const Interval *one, const Interval *other) {
    return one->low != other->low ? one->low < other->low : (uintptr_t)one < (uintptr_t)other;
}

/* A hash of the node's address stands in for a random priority. */
static inline uint64_t interval_priority(const Interval *node) {
    uint64_t mixed = (uintptr_t)node * 0x9E3779B97F4A7C15u;
    return (mixed ^ mixed >> 32) * 0x9E3779B97F4A7C15u;
}

static inline Interval *interval_join(Interval *node, Interval *left, Interval *right) {
    node->left = left, node->right = right, node->highest = node->high;
    if (left && left->highest > node->highest) node->highest = left->highest;
    if (right && right->highest > node->highest) node->highest = right->highest;
    return node;
}

/* Each of these three returns the new root. */
static inline Interval *interval_insert(Interval *root, Interval *node) {
    if (!root) return interval_join(node, NULL, NULL);
    if (interval_precedes(node, root)) {
        Interval *child = interval_insert(root->left, node);
        if (interval_priority(child) < interval_priority(root))
            return interval_join(root, child, root->right);
        return interval_join(child, child->left, interval_join(root, child->right, root->right));
    }
    Interval *child = interval_insert(root->right, node);
    if (interval_priority(child) < interval_priority(root))
        return interval_join(root, root->left, child);
    return interval_join(child, interval_join(root, root->left, child->left), child->right);
}

static inline Interval *interval_merge(Interval *left, Interval *right) {
    if (!left || !right) return left ? left : right;
    if (interval_priority(left) > interval_priority(right))
        return interval_join(left, left->left, interval_merge(left->right, right));
    return interval_join(right, interval_merge(left, right->left), right->right);
}

static inline Interval *interval_remove(Interval *root, Interval *node) {
    if (root == node) return interval_merge(root->left, root->right);
    if (interval_precedes(node, root))
        return interval_join(root, interval_remove(root->left, node), root->right);
    return interval_join(root, root->left, interval_remove(root->right, node));
}

/* The first node that meets the range and follows `after`, which may be NULL or out of the set. */
static inline Interval *interval_next(Interval *root, int64_t low, int64_t high,
                                      const Interval *after) {
    for (; root && root->highest > low; root = root->right) {
        if (!after || interval_precedes(after, root)) {
            Interval *found = interval_next(root->left, low, high, after);
            if (found) return found;
            if (root->low < high && root->high > low) return root;
        }
        if (root->low >= high) break;
    }
    return NULL;
}

static inline void intervals_add(Intervals *set, Interval *node, void *owner, int64_t low,
                                 int64_t high) {
    *node = (Interval){NULL, set->list, low, high, INTERVAL_LISTED, owner};
    if (set->list) set->list->left = node;
    set->list = node;
}

static inline void intervals_discard(Intervals *set, Interval *node) {
    if (!node->owner) return;
    node->owner = NULL;
    if (node->highest != INTERVAL_LISTED) {
        set->tree = interval_remove(set->tree, node);
        return;
    }
    *(node->left ? &node->left->right : &set->list) = node->right;
    if (node->right) node->right->left = node->left;
}

static inline int intervals_any(const Intervals *set) { return set->tree || set->list; }

static inline Interval *intervals_next(Intervals *set, int64_t low, int64_t high,
                                       const Interval *after) {
    while (set->list) {
        Interval *node = set->list;
        set->list = node->right;
        set->tree = interval_insert(set->tree, node);
    }
    return interval_next(set->tree, low, high, after);
}
