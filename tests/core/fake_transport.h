/* A transport in memory, for engines on one thread. It takes every liberty that transport.h allows,
 * as the seed decides: it delays frames, cuts their payloads, completes sends late, and offers,
 * lacks or declines gets, which may complete at once or later. */
#pragma once
#include "core/transport.h"

extern TransportTable FAKE_TRANSPORT;

/* While no engine has it: whether gets complete later, and destinations are lent. */
void fake_transport_defers_gets(bool defers);

/* Once an end is removed or freed, the other one delivers what it has, and then ends too. */
void fake_link_pair(Link **one, Link **other);
/* Break the link. Each way, an arbitrary tail of what is in flight is lost. */
void fake_link_cut(Link *link);

/* If set, it is told of each frame as that begins, and again when an RTS has come whole. */
extern void (*fake_observer)(Link *link, const Header *header, bool begins);
