-- SPDX-License-Identifier: GPL-2.0
-- A Wireshark dissector for version 1 of flowsig's wire format, as in docs/protocol.md.
--
--     tshark -X lua_script:flowsig.lua -r tv.pcap -Y flowsig -O flowsig
--
-- It checks form, never a signature: `flowsig verify` does that.
--
-- It is a postdissector. A trailer lies past the UDP length, where no dissector of a port can
-- see, and a control packet has its stream's source port, whose own dissector may claim it.
--
-- luacheck: std min, max line length 100
-- luacheck: read globals ByteArray Field NSTime Pref Proto ProtoExpert ProtoField UInt64
-- luacheck: read globals base bit expert register_postdissector

local flowsig = Proto("flowsig", "flowsig multicast authentication")

flowsig.prefs.control_port = Pref.uint("Control port", 4780,
	"Multicast to this port is a control message. On others, one is known by its first bytes")

local TREE, STAR, EACH, MANIFEST, SAIDA, EMSS, AUGCHAIN, PIGGYBACK = 1, 2, 3, 4, 5, 6, 7, 8
local SEAL, CARRIER = 9, 10
local ANNOUNCEMENT, PIECE, BEACON, REQUEST, REPLY, PART = 128, 129, 130, 131, 132, 133
local DIGESTS, CERTIFICATE, LIST_HEAD, LIST_PART = 134, 135, 136, 137
local EFFS, HORS = 1, 2
local KINDS = {
	"tree", "star", "each", "manifest", "saida", "emss", "augchain", "piggyback", "seal",
	"carrier", [ANNOUNCEMENT] = "announcement", [PIECE] = "checkpoint piece",
	[BEACON] = "beacon", [REQUEST] = "time request", [REPLY] = "time reply",
	[PART] = "announcement part", [DIGESTS] = "digest list", [CERTIFICATE] = "certificate",
	[LIST_HEAD] = "revocation list head", [LIST_PART] = "revocation list part",
}
local MAGIC, EXID = "FSIG", "\245\22"
local MAPPED = ("\0"):rep(10) .. "\255\255"
local MAX_BLOCK, MAX_LINKS, CHUNK = 1024, 127, 1024
local MAX_REMEMBERED = 8192

-- Fields. f["a.b"] is the filter flowsig.a.b.

local f = {}
for _, row in ipairs({
	{ "pad", "uint8", "Pad" },
	{ "ocs", "uint16", "Option checksum", base.HEX },
	{ "option.kind", "uint8", "Option kind", base.HEX },
	{ "option.length", "uint16", "Option length" },
	{ "option.exid", "uint16", "ExID", base.HEX },
	{ "footer.size", "uint16", "Size of the proof" },
	{ "magic", "string", "Magic" },
	{ "version", "uint8", "Version" },
	{ "kind", "uint8", "Kind", base.DEC, KINDS },
	{ "session", "bytes", "Session" },
	{ "stream", "uint32", "Stream" },
	{ "block", "uint64", "Block" },
	{ "time", "absolute_time", "Time of signing", base.UTC },
	{ "sequence", "uint64", "Sequence number" },
	{ "announced_in", "framenum", "Announced in" },
	{ "undivided", "bytes", "Rest" },
	{ "count", "uint16", "Count" },
	{ "salt", "bytes", "Salt" },
	{ "index", "uint16", "Index" },
	{ "port", "uint16", "Port" },
	{ "signature", "bytes", "Signature" },
	{ "node", "bytes", "Path node" },
	{ "entry", "bytes", "Entry" },
	{ "randomizer", "bytes", "Randomizer" },
	{ "link.index", "uint8", "Link to packet" },
	{ "link.digest", "bytes", "Digest" },
	{ "share", "bytes", "Share" },
	{ "share.last", "uint8", "Last index" },
	{ "share.k", "uint8", "Shares needed" },
	{ "share.first", "uint8", "First share" },
	{ "share.carried", "uint8", "Shares carried" },
	{ "effs.bits", "uint16", "Modulus bits" },
	{ "effs.k", "uint8", "Challenge bits to a level (k)" },
	{ "effs.t", "uint8", "Levels (t)" },
	{ "effs.n", "bytes", "Modulus" },
	{ "effs.v", "bytes", "Primes" },
	{ "effs.challenge", "bytes", "Challenge" },
	{ "effs.x", "bytes", "Commitment (x)" },
	{ "effs.y", "bytes", "Response (y)" },
	{ "hors.id", "bytes", "Key id" },
	{ "hors.origin", "absolute_time", "Origin", base.UTC },
	{ "hors.epoch_ns", "uint32", "Nanoseconds in an epoch (T)" },
	{ "hors.epochs", "uint32", "Epochs (P)" },
	{ "hors.lanes", "uint8", "Lanes (E)" },
	{ "hors.burst", "uint8", "Burst (B)" },
	{ "hors.epoch", "uint32", "Epoch" },
	{ "hors.salt", "bytes", "Epoch's salt" },
	{ "hors.value", "bytes", "Value" },
	{ "listed", "bytes", "Digest of a control message" },
	{ "identity", "string", "Identity" },
	{ "identity.key", "bytes", "Identity's key" },
	{ "identity.period", "uint32", "Identity's period" },
	{ "not_before", "absolute_time", "Not before", base.UTC },
	{ "not_after", "absolute_time", "Not after", base.UTC },
	{ "flags", "uint8", "Flags", base.HEX },
	{ "flags.unbound", "bool", "Addresses not bound", 8, nil, 1 },
	{ "flags.wide", "bool", "Nodes of 32 bytes", 8, nil, 2 },
	{ "flags.blake3", "bool", "Payloads hashed with BLAKE3", 8, nil, 8 },
	{ "flags.offline", "bool", "Offline", 8, nil, 4 },
	{ "scheme", "uint8", "Scheme", base.DEC, KINDS },
	{ "degree", "uint16", "Degree" },
	{ "pattern", "bytes", "Scheme's numbers" },
	{ "seal.pieces", "uint8", "Pieces in a seal" },
	{ "seal.distance", "uint8", "Distance between seals" },
	{ "algorithm", "uint8", "Algorithm", base.DEC, { "eFFS", "TV-HORS" } },
	{ "key", "bytes", "Session's key" },
	{ "service.key", "bytes", "Service key" },
	{ "service.address", "ipv6", "Time service's address" },
	{ "service.port", "uint16", "Time service's port" },
	{ "destinations", "uint8", "Destinations" },
	{ "destination.address", "ipv6", "Destination" },
	{ "destination.length", "uint8", "Prefix length" },
	{ "destination.first", "uint16", "First port" },
	{ "destination.last", "uint16", "Last port" },
	{ "size", "uint16", "Size" },
	{ "part.digest", "bytes", "Chunk's digest" },
	{ "part.chunk", "bytes", "Chunk" },
	{ "format", "uint8", "Format" },
	{ "fingerprint", "bytes", "Identity's fingerprint" },
	{ "name", "string", "Name" },
	{ "sources", "uint8", "Sources" },
	{ "source.address", "ipv6", "Source" },
	{ "source.length", "uint8", "Prefix length" },
	{ "list.serial", "uint64", "Serial" },
	{ "list.issued", "absolute_time", "Issued", base.UTC },
	{ "list.next_update", "absolute_time", "Next update", base.UTC },
	{ "list.digest", "bytes", "Part's digest" },
	{ "list.since", "uint32", "Revoked since (Unix time)" },
	{ "sync.nonce", "bytes", "Nonce" },
	{ "sync.padding", "bytes", "Padding" },
	{ "sync.time", "absolute_time", "Sender's time", base.UTC },
	{ "sync.root", "bytes", "Root" },
}) do
	local new, name = ProtoField[row[2]], "flowsig." .. row[1]

	f[row[1]] = new(name, row[3], row[4], row[5], row[6])
end
flowsig.fields = f

local malformed = ProtoExpert.new("flowsig.malformed", "Malformed",
	expert.group.MALFORMED, expert.severity.ERROR)
local unannounced = ProtoExpert.new("flowsig.unannounced", "Session not announced",
	expert.group.UNDECODED, expert.severity.NOTE)
local cut = ProtoExpert.new("flowsig.cut", "Cut by the snap length",
	expert.group.UNDECODED, expert.severity.WARN)
flowsig.experts = { malformed, unannounced, cut }

-- SHA-256, which Wireshark does not lend to Lua. It keeps a damaged announcement from giving its
-- sizes to the genuine session's packets.

local function number(bytes)
	local value = 0

	for i = 1, #bytes do
		value = value * 256 + bytes:byte(i)
	end
	return value
end

local function word_bytes(word)
	return string.char(bit.rshift(word, 24), bit.band(bit.rshift(word, 16), 255),
		bit.band(bit.rshift(word, 8), 255), bit.band(word, 255))
end

-- The first 32 bits of the fractions of the first primes' roots.
local function root_fractions(count, power)
	local words, candidate = {}, 2

	while #words < count do
		local divisor = 2

		while candidate % divisor ~= 0 do
			divisor = divisor + 1
		end
		if divisor == candidate then
			words[#words + 1] = math.floor(candidate ^ (1 / power) % 1 * 2 ^ 32)
		end
		candidate = candidate + 1
	end
	return words
end

local SHA_START, SHA_ROUNDS = root_fractions(8, 2), root_fractions(64, 3)

local function sha_block(state, block)
	local band, xor, ror, shr, tobit = bit.band, bit.bxor, bit.ror, bit.rshift, bit.tobit
	local a, b, c, d, e, p, g, h =
		state[1], state[2], state[3], state[4], state[5], state[6], state[7], state[8]
	local w = {}

	for i = 1, 64 do
		local x, y = w[i - 15], w[i - 2]

		w[i] = i <= 16 and number(block:sub(4 * i - 3, 4 * i)) or
			tobit(w[i - 16] + xor(ror(x, 7), ror(x, 18), shr(x, 3)) +
				w[i - 7] + xor(ror(y, 17), ror(y, 19), shr(y, 10)))
		x = h + xor(ror(e, 6), ror(e, 11), ror(e, 25)) + xor(g, band(e, xor(p, g))) +
			SHA_ROUNDS[i] + w[i]
		y = xor(ror(a, 2), ror(a, 13), ror(a, 22)) + xor(band(a, b), band(c, xor(a, b)))
		a, b, c, d, e, p, g, h = tobit(x + y), a, b, c, tobit(d + x), e, p, g
	end
	return { a, b, c, d, e, p, g, h }
end

local function sha(tag, data)
	local padded = string.char(tag) .. data .. "\128" .. ("\0"):rep((54 - #data) % 64 + 4) ..
		word_bytes(8 * (1 + #data))
	local state, digest = SHA_START, ""

	for at = 1, #padded, 64 do
		local added = sha_block(state, padded:sub(at, at + 63))

		for i = 1, 8 do
			added[i] = bit.tobit(added[i] + state[i])
		end
		state = added
	end
	for i = 1, 8 do
		digest = digest .. word_bytes(state[i])
	end
	return digest
end

-- What is remembered from one packet to the next. A table that fills starts again, and senders
-- repeat themselves often enough to refill it.

local sessions, assemblies

function flowsig.init()
	sessions, assemblies = { count = 0, at = {} }, { count = 0, at = {} }
end

local function remember(memory, key, value)
	if memory.count == MAX_REMEMBERED then
		memory.count, memory.at = 0, {}
	end
	memory.count, memory.at[key] = memory.count + 1, value
	return value
end

-- Reading. Every byte comes through Reader:take(), and every fault leaves through check(), as a
-- table so that it cannot be mistaken for an error in this file.

local function check(condition, cause, ...)
	if not condition then
		error({ malformed, "Malformed: " .. cause:format(...) })
	end
end

local function within(value, low, high)
	return low <= value and value <= high
end

local Reader = {}
Reader.__index = Reader

-- `packet` has what is known of the whole: frame, and then kind, id, block and sequence.
local function reader(packet, tree, tvb, at, stop)
	return setmetatable({ packet = packet, tree = tree, tvb = tvb, at = at, stop = stop }, Reader)
end

function Reader:left()
	return self.stop - self.at
end

function Reader:take(name, size)
	check(size > 0 and size <= self:left(), "flowsig.%s is missing or cut short", name)
	if self.at + size > self.tvb:len() then
		error({ cut, "Cut by the snap length" })
	end
	self.at = self.at + size
	return self.tvb(self.at - size, size)
end

function Reader:bytes(name, size)
	local range = self:take(name, size)

	return self.tvb:raw(self.at - size, size), self.tree:add(f[name], range), range
end

function Reader:uint(name, size)
	return number((self:bytes(name, size)))
end

function Reader:time(name)
	local range = self:take(name, 8)
	local ns = range:uint64()

	self.tree:add(f[name], range, NSTime((ns / 1e9):tonumber(), (ns % 1e9):tonumber()))
	return ns
end

function Reader:list(name, size, count)
	for _ = 1, count do
		self:bytes(name, size)
	end
end

-- One field, and a reader of its parts.
function Reader:group(name, size)
	local _, item = self:bytes(name, size)

	return reader(self.packet, item, self.tvb, self.at - size, self.at)
end

function Reader:finish()
	check(self:left() == 0, "%d bytes follow the last field", self:left())
end

-- Gives up on a packet whose sizes only its announcement can tell.
function Reader:session()
	if not self.packet.session then
		self:bytes("undivided", self:left())
		error({ unannounced, "No announcement yet" })
	end
	return self.packet.session
end

-- Signatures and their keys.

local effs, hors = {}, {}
local ALGORITHMS = { [EFFS] = effs, [HORS] = hors }

function effs.key(r)
	local bits, k, t = r:uint("effs.bits", 2), r:uint("effs.k", 1), r:uint("effs.t", 1)

	check(bits == 2048 or bits == 3072 or bits == 4096, "a modulus of %d bits", bits)
	check(k == 128 and t == 1 or k == 80 and t == 2, "eFFS with k = %d and t = %d", k, t)

	local width, challenge = math.floor(bits / 8), math.floor(k * t / 8)
	local n = r:bytes("effs.n", width)

	check(n:byte(1) >= 128 and n:byte(-1) % 2 == 1, "the modulus is even or too small")
	r:bytes("effs.v", 2 * k)
	return {
		width = width, challenge = challenge, levels = t,
		signature_size = challenge + (2 * t - 1) * width,
	}
end

function effs.signature(r, key)
	r:bytes("effs.challenge", key.challenge)
	r:bytes("effs.y", key.width)
	if key.levels == 2 then
		r:bytes("effs.x", key.width)
		r:bytes("effs.y", key.width)
	end
end

function hors.key(r)
	r:bytes("hors.id", 16)

	local origin = r:time("hors.origin")
	local length, epochs = r:uint("hors.epoch_ns", 4), r:uint("hors.epochs", 4)
	local lanes, burst = r:uint("hors.lanes", 1), r:uint("hors.burst", 1)

	check(origin:higher() < 2 ^ 31 and within(length, 4e5, 1e9) and
		within(lanes, burst + 2, 53) and within(epochs, lanes + 1, 2 ^ 23),
		"a TV-HORS key out of range")
	return { epochs = epochs, lanes = lanes, signature_size = 180 }
end

function hors.signature(r)
	r:bytes("hors.epoch", 4)
	r:bytes("hors.salt", 16)
	r:list("hors.value", 10, 16)
end

local function signature(r)
	local session = r:session()

	session.algorithm.signature(r:group("signature", session.key.signature_size), session.key)
end

-- Proofs, and the control messages that start with a proof's header.

local function header(r)
	r:bytes("stream", 4)
	r.packet.block = select(3, r:bytes("block", 8)):uint64()
	r:time("time")
end

local function check_room(r, count)
	check(r.packet.block <= UInt64.max() - count, "the sequence number overflows")
end

local function sequence(r, index)
	check_room(r, index + 1)
	r.packet.sequence = r.packet.block + index
	r.tree:add(f.sequence, r.packet.sequence):set_generated()
end

local function block_count(r, most)
	local count = r:uint("count", 2)

	check(within(count, 1, most), "a block of %d packets", count)
	check_room(r, count)
	return count
end

-- How many siblings there are on the way from a leaf to the root.
local function path_length(index, width, degree)
	local length = 0

	while width > 1 do
		length = length + math.min(degree, width - (index - index % degree)) - 1
		index, width = math.floor(index / degree), math.ceil(width / degree)
	end
	return length
end

local function links(r)
	local size = r:session().node_size

	check(r:left() <= MAX_LINKS * (1 + size), "more than %d links", MAX_LINKS)
	while r:left() > 0 do
		local _, item = r:bytes("link.index", 1)

		item:add(f["link.digest"], r:take("link.digest", size))
	end
end

local function shares(r)
	local index, last, k = r:uint("index", 1), r:uint("share.last", 1), r:uint("share.k", 1)
	local first, carried = index, 1

	if r.packet.kind == CARRIER then
		first, carried = r:uint("share.first", 1), r:uint("share.carried", 1)
	else
		sequence(r, index)
	end
	check(index <= last, "index %d is past the last, %d", index, last)
	check(k > 0, "no shares are needed")
	check(within(carried, 1, 16) and first + carried <= 256, "%d shares from %d on", carried, first)
	r:list("node", 10, path_length(index, last + 1, 2))

	local size = math.floor(r:left() / carried)

	check(k * size <= 12 * 1024 and (first + carried) * size <= 48 * 1024,
		"shares of %d bytes are too large", size)
	r:list("share", size, carried)
	return k, carried, size
end

local function tree_proof(r)
	local count = block_count(r, MAX_BLOCK)

	r:bytes("salt", 16)

	local index = r:uint("index", 2)

	check(index < count, "index %d in a block of %d", index, count)
	sequence(r, index)
	signature(r)
	r:list("node", r:session().node_size, path_length(index, count, r:session().degree))
end

local function each_proof(r)
	sequence(r, 0)
	signature(r)
end

local function graph_proof(r)
	sequence(r, r:uint("index", 1))
	r:bytes("randomizer", 16)
	links(r)
end

local function manifest(r)
	header(r)

	local count = block_count(r, MAX_BLOCK)

	r:bytes("salt", 16)
	r:bytes("port", 2)
	signature(r)
	r:list("entry", r:session().node_size, count)
end

local function seal(r)
	header(r)
	block_count(r, 256)
	r:bytes("port", 2)
	check(r:session().scheme > SAIDA, "a seal in a session that is not a graph's")
	signature(r)
	links(r)
end

local function carrier(r)
	header(r)

	local k, carried, size = shares(r)
	local session = r.packet.session

	if session and session.scheme == SAIDA then
		local m, n = session.pattern:byte(1) + 1, session.pattern:byte(2) + 1
		local coded = 22 + session.key.signature_size + n * session.node_size

		check(k <= m and size == math.ceil(coded / m), "shares unlike those of a full block")
	elseif session then
		check(session.scheme > SAIDA, "a carrier in a session that has no shares")
		check(k <= 16 and carried == 1, "a seal in %d pieces, %d to a carrier", k, carried)
	end
end

-- Announcements.

local function is_multicast(address)
	return address:byte(1) == 255 or address:sub(1, 12) == MAPPED and
		within(address:byte(13), 224, 239)
end

local function identity_text(key)
	local digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
	local bytes, text = key:sub(2) .. sha(0x20, key):sub(1, 3), { "fsig1" }

	for at = 0, 8 * #bytes - 1, 6 do
		local first = math.floor(at / 8) + 1
		local pair = bytes:byte(first) * 256 + (bytes:byte(first + 1) or 0)
		local digit = bit.band(bit.rshift(pair, 10 - at % 8), 63) + 1

		text[#text + 1] = digits:sub(digit, digit)
	end
	return table.concat(text)
end

local function identity(r, known)
	local key, _, range = r:bytes("identity.key", r:uint("size", 2))
	local plain = key:sub(1, 2) == "\1\1" and #key == 34

	check(plain or key:sub(1, 2) == "\1\2" and #key > 42, "an unknown kind of identity")

	local text = known and known.identity or identity_text(key)

	r.tree:add(f.identity, range, text):set_generated()
	check(r:uint("identity.period", 4) == 0 or not plain, "a plain key has only period 0")
	return text
end

local function is_pattern(scheme, a, b, c, pieces, distance)
	if scheme < SAIDA then
		return a + b + c + pieces + distance == 0
	elseif scheme == SAIDA then
		return b + 1 <= 4 * (a + 1) and a <= math.min(b, 254) and c + pieces + distance == 0
	end
	return within(pieces, 1, 16) and distance > 0 and (
		scheme == EMSS and within(a, 1, 16) and within(b, a, MAX_LINKS) and c == 0 or
		scheme == AUGCHAIN and within(a, 2, 125) and b > 0 and c == 0 or
		scheme == PIGGYBACK and within(a, 1, 63) and within(b, 1, 127) and within(c, 1, 127))
end

local function parameters(r, session)
	local flags, item, range = r:bytes("flags", 1)

	for _, name in ipairs({ "flags.unbound", "flags.wide", "flags.offline", "flags.blake3" }) do
		item:add(f[name], range)
	end
	check(flags:byte() < 8, "unknown flags")
	session.node_size = bit.band(flags:byte(), 2) == 0 and 16 or 32

	local scheme, degree = r:uint("scheme", 1), r:uint("degree", 2)

	check(within(scheme, TREE, PIGGYBACK), "unknown scheme %d", scheme)
	check(scheme == TREE and within(degree, 2, MAX_BLOCK) or
		scheme == STAR and degree == MAX_BLOCK or scheme > STAR and degree == 0,
		"%s with degree %d", KINDS[scheme], degree)
	session.scheme, session.degree = scheme, degree
	session.pattern = r:bytes("pattern", 3) .. r:bytes("seal.pieces", 1) ..
		r:bytes("seal.distance", 1)
	check(is_pattern(scheme, session.pattern:byte(1, 5)), "numbers that %s does not take",
		KINDS[scheme])
	session.algorithm = ALGORITHMS[r:uint("algorithm", 1)]
	check(session.algorithm, "an unknown signature algorithm")
	check(session.algorithm == effs or scheme < SAIDA, "TV-HORS with %s", KINDS[scheme])
end

local function destination(r)
	local address, length = r:bytes("destination.address", 16), r:uint("destination.length", 1)
	local first, last = r:uint("destination.first", 2), r:uint("destination.last", 2)
	local host = address:sub(math.floor(length / 8) + 1) .. "\0"

	check(is_multicast(address) and within(length, address:byte(1) == 0 and 100 or 8, 128),
		"a destination that is not multicast")
	check(host:byte(1) % 2 ^ (8 - length % 8) == 0 and number(host:sub(2)) == 0,
		"a destination with a bit set past its length")
	check(within(first, 1, last), "ports %d to %d", first, last)
end

local function announcement(r)
	local start, session = r.at, { frame = r.packet.frame }
	local held = math.min(r.stop, r.tvb:len()) - start
	local known = r.packet.session

	-- Most announcements are repeats, and need no hashing.
	session.bytes = held > 0 and r.tvb:raw(start, held)
	known = known and known.bytes == session.bytes and known
	session.identity = identity(r, known)

	local from, to = r:time("not_before"), r:time("not_after")

	check(from < to and (to - from):tonumber() <= 7 * 86400e9, "a validity of no time or over 7 days")
	parameters(r, session)

	local key = r:group("key", r:uint("size", 2))

	session.key = session.algorithm.key(key)
	key:finish()
	r:bytes("service.key", 32)
	check(not is_multicast(r:bytes("service.address", 16)), "a multicast time service")
	r:bytes("service.port", 2)

	local count = r:uint("destinations", 1)

	check(count <= 8, "%d destinations", count)
	for _ = 1, count do
		destination(r)
	end
	r:bytes("signature", r:uint("size", 2))
	r:finish()
	if not known then
		check(sha(0x22, session.bytes):sub(1, 8) == r.packet.id, "the session id does not match")
		remember(sessions, r.packet.id, session)
	end
end

local function whole_announcement(r)
	check(14 + r:left() <= 1452, "an announcement that is too long to go whole")
	announcement(r)
end

local function part(r)
	local size, index = r:uint("size", 2), r:uint("index", 1)
	local count, digests = math.ceil(size / CHUNK), {}

	check(index < count and 14 + size <= 16384, "part %d of %d bytes", index, size)
	for i = 1, count do
		digests[i] = r:bytes("part.digest", 10)
	end

	local chunk = r:bytes("part.chunk", math.min(CHUNK, size - index * CHUNK))
	local key = r.packet.id .. word_bytes(size) .. table.concat(digests)
	local chunks = assemblies.at[key]

	r:finish()
	if not chunks or chunks[index + 1] ~= chunk then
		check(sha(0x28, string.char(index) .. r.packet.id .. chunk):sub(1, 10) ==
			digests[index + 1], "the chunk does not match its digest")
		chunks = chunks or remember(assemblies, key, { missing = count })
		chunks[index + 1], chunks.missing, chunks.frame = chunk, chunks.missing - 1, r.packet.frame
	end
	-- Where it was first complete, and then with the last part of each repeat.
	if chunks.missing == 0 and (r.packet.frame == chunks.frame or
			r.packet.frame > chunks.frame and index == count - 1) then
		local tvb = ByteArray.new(table.concat(chunks), true):tvb("Reassembled announcement")

		announcement(reader(r.packet, r.tree:add(tvb(), "Announcement"), tvb, 0, size))
	end
end

-- TV-HORS and time.

local function piece(r)
	local m, index = r:uint("hors.epoch", 4), r:uint("index", 1)
	local size, session = r:left() - 64, r.packet.session

	r:bytes("share", size)
	r:bytes("signature", 64)
	if session then
		check(session.algorithm == hors, "a checkpoint in a session that has no chains")

		local whole = 20 + session.key.lanes * 2560
		local k = math.ceil(whole / 1149)

		check(within(m, session.key.lanes - 1, session.key.epochs - 1) and index < 2 * k and
			size == math.ceil(whole / k), "a piece that does not fit the session's key")
	end
end

local function beacon(r)
	r:bytes("hors.epoch", 4)
	r:bytes("hors.salt", 16)
end

local function digests(r)
	local count, session = math.floor((r:left() - 180) / 8), r.packet.session

	check(within(count, 1, 128), "a list of %d digests", count)
	check(not session or session.algorithm == hors, "a digest list in a session that has no chains")
	r:list("listed", 8, count)
	r:bytes("signature", 180)
end

local function request(r)
	r:bytes("sync.nonce", 32)
	r:bytes("sync.padding", 320 - 14 - 32)
end

local function reply(r)
	r:time("sync.time")
	r:bytes("sync.root", 32)
	r:bytes("signature", 64)

	local index, depth = r:uint("index", 1), math.floor(r:left() / 32)

	check(depth <= 6 and index < 2 ^ depth, "index %d with a path of %d nodes", index, depth)
	r:list("node", 32, depth)
end

local function ssh_signature(r)
	check(r:bytes("signature", r:left()):sub(1, 6) == "SSHSIG", "the signature is not OpenSSH's")
end

local function certificate(r)
	check(r:uint("format", 1) == 1, "an unknown format")
	r:bytes("fingerprint", 32)
	check(r:time("not_before") < r:time("not_after"), "it ends before it starts")
	check(r:uint("flags", 1) < 2, "unknown flags")
	check(r:bytes("name", r:uint("size", 1)):match("^[%w_.][%w_.-]*$"), "a name with other signs")

	local groups = r:uint("destinations", 1)

	check(within(groups, 1, 16), "%d destinations", groups)
	for _ = 1, groups do
		destination(r)
	end

	local sources = r:uint("sources", 1)

	check(sources <= 8, "%d sources", sources)
	for _ = 1, sources do
		r:bytes("source.address", 16)
		r:bytes("source.length", 1)
	end
	ssh_signature(r)
end

local function list_head(r)
	check(r:uint("format", 1) == 1, "an unknown format")
	r:bytes("list.serial", 8)
	check(r:time("list.issued") < r:time("list.next_update"), "it is due before it is issued")
	r:bytes("salt", 16)

	local count = r:uint("count", 2)

	check(count <= 1500, "a list of %d keys", count)
	r:list("list.digest", 16, math.ceil(count / 33))
	ssh_signature(r)
end

local function list_part(r)
	r:bytes("index", 1)
	check(within(r:left(), 36, 33 * 36), "a part of %d bytes", r:left())
	while r:left() > 0 do
		r:bytes("fingerprint", 32)
		r:bytes("list.since", 4)
	end
end

-- The three places where flowsig's bytes can be.

local PROOFS = {
	[TREE] = tree_proof, [STAR] = tree_proof, [EACH] = each_proof, [SAIDA] = shares,
	[EMSS] = graph_proof, [AUGCHAIN] = graph_proof, [PIGGYBACK] = graph_proof,
}
local MESSAGES = {
	[MANIFEST] = manifest, [SEAL] = seal, [CARRIER] = carrier,
	[ANNOUNCEMENT] = whole_announcement, [PART] = part, [PIECE] = piece, [BEACON] = beacon,
	[REQUEST] = request, [REPLY] = reply, [DIGESTS] = digests,
	[CERTIFICATE] = certificate, [LIST_HEAD] = list_head, [LIST_PART] = list_part,
}

-- Reads what proofs and control messages both start with, and returns the reader of the rest.
local function begin(r, kinds)
	local packet, version = r.packet, r:uint("version", 1)

	check(version == 1, "unknown version %d", version)

	local kind = r:uint("kind", 1)

	check(kinds[kind], "kind %d does not belong here", kind)
	packet.kind = kind
	packet.id = r:bytes("session", 8)
	packet.session = sessions.at[packet.id]
	if packet.session and kind ~= ANNOUNCEMENT and kind ~= PART then
		r.tree:add(f.announced_in, packet.session.frame):set_generated()
		r.tree:add(f.identity, packet.session.identity):set_generated()
	end
	return kinds[kind]
end

local function proof(r)
	local body, packet = begin(r, PROOFS), r.packet

	header(r)
	check(not packet.session or packet.session.scheme == packet.kind,
		"the kind is not the session's scheme")
	body(r)
	r:finish()
end

local function control(r)
	check(r:bytes("magic", 4) == MAGIC, "a control message must start with %s", MAGIC)
	begin(r, MESSAGES)(r)
	r:finish()
end

local function footer(r)
	local tail = reader(r.packet, r.tree, r.tvb, r.stop - 6, r.stop)

	tail:bytes("footer.size", 2)
	tail:bytes("magic", 4)
	r.stop = r.stop - 6
	proof(r)
end

local function option_checksum(option, area_size)
	local sum = area_size

	for i = 1, #option, 2 do
		local high, low = option:byte(i, i + 1)

		sum = sum + high * 256 + (low or 0)
	end
	return 0xFFFF - sum % 0xFFFF
end

local function surplus(r)
	local area_size = r:left()
	local pad = r.packet.padded and r:uint("pad", 1) or 0
	local ocs = r:uint("ocs", 2)
	local start, size = r.at, r:left()
	local long = r.tvb:raw(start + 1, 1) == "\255"

	r:bytes("option.kind", 1)
	if long then
		r:take("option.length", 1)
	end

	local length = r:uint("option.length", long and 2 or 1)

	r:bytes("option.exid", 2)
	check(pad == 0, "the pad is not zero")
	check(length == size, "the option's length is %d, in a space of %d", length, size)
	check(long == (4 + r:left() > 254), "the wrong form of length for this size")
	if r.stop <= r.tvb:len() then
		local wanted = option_checksum(r.tvb:raw(start, size), area_size)

		check(ocs == wanted, "the option checksum should be 0x%04x", wanted)
	end
	proof(r)
end

-- Finding them.

local udp_length = Field.new("udp.length")
local icmp, icmpv6 = Field.new("icmp.type"), Field.new("icmpv6.type")
local IP_VERSIONS = {
	{ length = Field.new("ip.len"), to_end = -2, more = Field.new("ip.flags.mf") },
	{ length = Field.new("ipv6.plen"), to_end = 36, more = Field.new("ipv6.fraghdr.more") },
}

-- Where the IP packet around a UDP header ends: Ethernet's padding or checksum may follow it.
-- Returns nil for a first fragment that was not reassembled.
local function ip_end(udp)
	local nearest, stop = -1, udp.source:reported_len()

	local function precedes(info)
		return within(info.offset, nearest, udp.offset) and info.source == udp.source
	end

	for _, ip in ipairs(IP_VERSIONS) do
		for _, info in ipairs({ ip.length() }) do
			if precedes(info) then
				nearest, stop = info.offset, info.offset + ip.to_end + info.value
			end
		end
	end
	for _, ip in ipairs(IP_VERSIONS) do
		for _, info in ipairs({ ip.more() }) do
			if info.value and precedes(info) then
				return nil
			end
		end
	end
	return stop
end

local function is_to_control_port(pinfo)
	local address = tostring(pinfo.net_dst)

	return pinfo.dst_port == flowsig.prefs.control_port and
		(address:find("^ff%x%x:") or within(tonumber(address:match("^(%d+)%.") or 0), 224, 239))
end

-- Returns the function that reads this datagram's part of flowsig, and where that starts and stops.
local function locate(udp, pinfo)
	local tvb, stop = udp.source, ip_end(udp)
	local payload, payload_end = udp.offset + 4, udp.offset - 4 + udp.value

	-- UDP's own dissector marks a bad length.
	if not stop or not within(payload_end, payload, stop) then
		return nil
	end

	local function peek(at, size, limit)
		return at >= payload and at + size <= math.min(limit, tvb:len()) and tvb:raw(at, size)
	end

	if is_to_control_port(pinfo) then
		return control, payload, payload_end
	end

	local option = payload_end + udp.value % 2 + 2
	local exid = option + (peek(option + 1, 1, stop) == "\255" and 4 or 2)

	if peek(option, 1, stop) == "\127" and peek(exid, 2, stop) == EXID then
		return surplus, payload_end, stop
	end

	local tail = peek(payload_end - 6, 6, payload_end)
	local size = tail and tail:sub(3) == MAGIC and number(tail:sub(1, 2)) or 0

	if within(size, 1, payload_end - 6 - payload) then
		return footer, payload_end - 6 - size, payload_end
	elseif peek(payload, 5, payload_end) == MAGIC .. "\1" then
		return control, payload, payload_end
	end
end

local function summary(packet, fault)
	local words = { KINDS[packet.kind] }

	if packet.id then
		words[#words + 1] = "session " .. packet.id:gsub(".", function(byte)
			return ("%02x"):format(byte:byte())
		end)
	end
	if packet.sequence then
		words[#words + 1] = "sequence " .. tostring(packet.sequence)
	elseif packet.block then
		words[#words + 1] = "block " .. tostring(packet.block)
	end
	words[#words + 1] = fault
	return table.concat(words, ", ")
end

function flowsig.dissector(_, pinfo, root)
	local lengths = { udp_length() }
	local udp = lengths[#lengths]

	-- An ICMP error quotes only the start of a datagram.
	if not udp or icmp() or icmpv6() then
		return
	end

	local read, start, stop = locate(udp, pinfo)

	if not read then
		return
	end

	local tvb, packet = udp.source, { frame = pinfo.number, padded = udp.value % 2 == 1 }
	local held = math.min(stop, tvb:len()) - start
	local tree = held > 0 and root:add(flowsig, tvb(start, held)) or root:add(flowsig)
	local whole, fault = pcall(read, reader(packet, tree, tvb, start, stop))

	if not whole and type(fault) ~= "table" then
		error(fault, 0)
	elseif not whole then
		tree:add_proto_expert_info(fault[1], fault[2])
	end

	local text = summary(packet, not whole and fault[2] or nil)

	tree:append_text(": " .. text)
	if read == control then
		pinfo.cols.protocol = "FLOWSIG"
		pinfo.cols.info = text
	else
		pinfo.cols.info:append(" [flowsig " .. text .. "]")
	end
end

register_postdissector(flowsig)
