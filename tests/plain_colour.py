"""A second decoder in plain numpy. It follows docs/format/colour.md, keeps its names, and uses nothing of the package.

A Python float that meets a float32 becomes a float32, so `float(x)` marks where a page says `double`.
"""

import math
from itertools import product
from types import SimpleNamespace

import numpy as np
from plain_decoder import PlainBits, chance, log_odds
from plain_motion import PlainWeights, moved_colours
from plain_network import (
    SLOT_OFFSETS,
    PlainNetwork,
    clamp,
    coordinates,
    dot,
    exp2,
    fixed,
    log2,
    single,
    wrap,
)

CHANNELS = range(3)
PAIRS = [(0, 1), (0, 2), (1, 2)]
RANKED_SLOTS = [4, 22, 10, 12, 14, 16, 1, 3, 5, 7, 19, 21, 23, 25, 9, 11, 15, 17, 0, 2, 6, 8, 18, 20, 24, 26]
STEPS = dict(enumerate([2200, 1200, 680, 380, 215, 101, 49.5, 23.3, 12, 6.2, 3.2, 1.7, 0.9, 0.5, 0.27], -2))
TRELLISES = {4: (5, 2), 8: (11, 4), 16: (19, 4), 32: (37, 8), 64: (67, 20)}


def earlier(c):
    """The pairs that end in channel c, each as its number and its earlier channel."""
    return [(p, e) for p, (e, later) in enumerate(PAIRS) if later == c]


class Level:
    """Its nodes are given with `start`, `end`, `mean`, `recent` and `log_variance`."""

    def __init__(self, keys, bit, nodes):
        self.keys, self.bit, self.nodes, self.grid = keys, bit, nodes, {}
        self.v = max(bit + 1, 0)
        self.per_side = single((1, 0.7937005, 0.6299605)[self.v % 3]) / 2 ** (self.v // 3)
        for node in nodes:
            own, node.weight = keys[node.start : node.end], node.end - node.start
            node.lower = (node.weight + 1) // 2 if bit < 0 else sum(1 - (key >> bit & 1) for key in own)
            node.upper = node.weight - node.lower
            cells = np.array([coordinates(key) for key in own])
            node.centre, node.span = single(cells.sum(0) * (1 / node.weight)), np.zeros(3, single)
            if node.lower and node.upper:
                lower_sum, upper_sum = cells[: node.lower].sum(0), cells[node.lower :].sum(0)
                node.span = single(upper_sum * (1 / node.upper) - lower_sum * (1 / node.lower))
            node.difference, node.coded = np.zeros(3, single), 0
            node.place = cells[0] >> (self.v + np.array([2, 1, 0])) // 3
            self.grid.setdefault(tuple(node.place), node)

    def stages(self):
        for first, parity in product(range(0, len(self.nodes), 4096), (0, 7, 3, 4, 5, 2, 6, 1)):
            splits = [node for node in self.nodes[first : first + 4096] if node.lower and node.upper and not node.coded]
            yield [node for node in splits if self.keys[node.start] >> self.v & 7 == parity]

    def neighbours(self, node, reach):
        """By rank."""
        a = 2 if self.bit < 0 else self.bit % 3
        places = [node.place + np.roll(SLOT_OFFSETS[slot], a + 1) for slot in RANKED_SLOTS[:reach]]
        return {rank: self.grid[tuple(place)] for rank, place in enumerate(places) if tuple(place) in self.grid}

    def next_level(self):
        children = []
        for node in self.nodes:
            middle = node.start + node.lower
            for start, end, sign in (node.start, middle, -1), (middle, node.end, 1):
                if start < end:
                    mean = node.mean + single(node.weight - (end - start)) / node.weight * sign * node.difference
                    inherited = {"recent": node.recent, "log_variance": node.log_variance, "parent": node}
                    children.append(SimpleNamespace(start=start, end=end, mean=mean, **inherited))
        return Level(self.keys, self.bit - 1, children)


class Reference:
    def __init__(self, sums, step_ratio):
        scaled = np.column_stack([sums[:, :3] * (256 / sums[:, 3:]), sums[:, 3] * 256])
        self.values, self.step_ratio = (np.float64(scaled) + 0.5).astype(np.int64), step_ratio

    def mean(self, start, end):
        return self.values[start:end].sum(0) * (1 / (256 * (end - start)))

    def measure(self, level, copy_below):
        for node in level.nodes:
            mean, middle = single(self.mean(node.start, node.end)), node.start + node.lower
            node.old_mean, node.coverage, node.old_difference = mean[:3], mean[3], np.zeros(3, single)
            if node.lower and node.upper:
                node.old_difference = single(self.mean(middle, node.end) - self.mean(node.start, middle))[:3]
                if level.bit < 3 and node.log_variance < 4096 * copy_below:
                    node.difference, node.coded = node.old_difference, 1

    def fill_in(self, children):
        shifts = [single(child.mean - self.mean(child.start, child.end)[:3]) for child in children]
        return single(self.values[:, :3]) / 256 + np.repeat(shifts, [child.weight for child in children], axis=0)

    def describe(self, split, around, reach):
        """Adds to a split's inputs, and gives it the reference's taps."""
        node, gain = split.node, split.gain
        miss, split_miss, energy, split_energy = np.zeros((4, 3), single)
        alike, split_alike, rise, old_rise, spread = single([0, 0, 0, 0, 0.1])
        for rank, n in around.items():
            n.old_colour, n.old_split = n.old_mean - node.old_mean, n.old_difference * n.coded
            a, near = (single(split.inputs[8 * rank + row]) / 4096 for row in (1, 2))
            miss += np.square(n.colour - n.old_colour)
            split_miss += np.square(n.difference - n.old_split)
            energy += np.square(n.old_colour)
            split_energy += np.square(n.old_split)
            alike += n.colour[0] * n.old_colour[0]
            split_alike += n.difference[0] * n.old_split[0]
            rise += n.colour[0] * (a * near)
            old_rise += n.old_colour[0] * (a * near)
            spread += a * (a * near)
        each, each_coded = (
            gain * gain / max(len(around), 1),
            gain * gain / max(sum(n.coded for n in around.values()), 1),
        )
        old, power = node.old_difference * gain, (energy + split_energy) * each
        k = single(split.inputs[8 * reach + 28]) / 4096 * gain / spread
        rise, old_rise = rise * k, old_rise * k
        gaps = [old[0] - old_rise, rise - old_rise, (node.mean[0] - node.old_mean[0]) * gain]
        energies = np.concatenate([miss * each, split_miss * each_coded, old * old, power, np.square(gaps)])
        products = single([alike * each, split_alike * each_coded, rise * old[0]])
        squares = single([energy[0] * each, split_energy[0] * each_coded, old[0] * old[0]])
        agreements = np.clip((products - squares) / (squares + 0.0004), -1, 1)
        xs = [*log2(energies + 0.0004) * 0.17 + 0.7, *agreements, 2 * node.coverage - 1, log2(self.step_ratio)]
        split.inputs |= dict(enumerate(fixed(xs), 8 * reach + 45))
        split.old, split.old_activity, split.old_taps = old, np.sqrt(power) + 0.002, np.zeros_like(split.taps)
        for rank, n in around.items():
            taps = np.array([n.old_colour, n.old_split]) * (gain * 4096 / split.old_activity)
            split.old_taps[:, rank], split.old_taps[:, reach + rank] = taps


class Predictor:
    reference = None

    def __init__(self, tensors, name, heads):
        self.network, self.heads = PlainNetwork(tensors, name), heads
        self.reach = int(tensors[f"{name}.settings"][0])
        fine_reach, self.copy_below, *_ = *tensors.get(f"{name}.reference.settings", [self.reach]), -np.inf
        self.fine_reach = int(fine_reach)
        self.residual, self.activity, self.energy, self.products = np.zeros((4, 3), single)
        self.splits = self.level_splits = self.stage_splits = single(0)

    def decode_tree(self, keys, mean, decode_stage):
        """Returns the level after the last that is coded."""
        root = SimpleNamespace(start=0, end=len(keys), mean=single(mean), recent=np.full(3, 1024), log_variance=0)
        return self.decode_levels(Level(keys, (keys[0] ^ keys[-1]).bit_length() - 1, [root]), decode_stage)

    def decode_levels(self, level, decode_stage):
        while True:
            if self.reference:
                self.reference.measure(level, self.copy_below)
            for number, stage in enumerate(level.stages()):
                self.start_stage(number == 0)
                decode_stage(level, stage)
            nodes, level = len(level.nodes), level.next_level()
            if all(node.weight == 1 for node in level.nodes) or self.ends_early(nodes, level):
                return level

    def ends_early(self, nodes, children):
        return False

    def start_stage(self, first):
        kept = 2000 / (2000 + self.stage_splits)
        self.level_splits = single(0) if first else self.level_splits + self.stage_splits
        self.splits, self.stage_splits = self.splits + self.stage_splits, single(0)
        self.history_inputs = [
            *log2((self.residual + 0.3) / (self.activity + 1)) * 0.3 + 1,
            *log2((self.residual + 0.3) / (self.splits + 1)) * 0.25 + 1,
            *[2 * self.products[p] / (self.energy[e] + 4) for p, (e, _) in enumerate(PAIRS)],
            self.level_splits / (self.level_splits + 1500),
        ]
        self.residual, self.energy, self.products = np.array([self.residual, self.energy, self.products]) * kept + 1e-6
        self.activity *= kept
        self.splits *= kept
        self.level_splits *= kept

    def describe(self, level, node, step):
        """A split with its inputs and taps."""
        reach = min(self.reach, self.fine_reach) if level.bit < 3 else self.reach
        weight, per_side, around = single(node.weight), level.per_side, level.neighbours(node, reach)
        gain = np.sqrt(node.lower * (weight - node.lower) / weight) / step
        length = np.sqrt(dot(node.span, node.span)) + 1e-6
        axis = node.span * (per_side / length)
        energy, split_energy, products, trend = np.zeros((4, 3), single)
        for n in around.values():
            n.colour, offset = n.mean - node.mean, n.centre - node.centre
            n.along, n.closeness = dot(offset, axis), 1 / (0.3 + dot(offset, offset) * (per_side * per_side))
            energy += n.colour * n.colour
            split_energy += n.difference * n.difference
            products += np.array([n.colour[e] * n.colour[c] for e, c in PAIRS])
            trend += n.colour * (n.along * n.closeness)

        power = (energy + split_energy) * (single(1) / max(len(around), 1))
        activity, least = np.sqrt(power) * gain + 0.002, 0.01 / gain
        contrast, steepness = np.sqrt(power[0] + power[1] + power[2]) + least, np.sqrt(dot(trend, trend))
        trend[0] += contrast * (0.3 if trend[0] >= 0 else -0.3)
        direction = trend * (1 / (np.sqrt(dot(trend, trend)) * contrast))
        ridge = 0.05 * (energy[0] + energy[1]) + 100 * least * least
        slope = products / (energy[0] + ridge)
        slope[2] = (products[2] - slope[0] * products[1]) / (energy[1] - slope[0] * products[0] + ridge)

        inputs, taps = {}, np.zeros((3, 2 * self.reach), np.int64)
        for rank, n in around.items():
            xs = [2 * single(n.weight) / (n.weight + weight), n.along, n.closeness, dot(n.colour, direction)]
            if n.coded:
                recent = single(n.recent[0])
                xs += [dot(n.span, axis), 3 * recent / (512 + recent), dot(n.difference, direction)]
            inputs |= {8 * rank + row: int(x * 4096) for row, x in enumerate(xs)}
            taps[:, rank], taps[:, self.reach + rank] = np.array([n.colour, n.difference]) * (gain * 4096 / activity)

        coded, uncoded = ([n for n in around.values() if n.coded == flag] for flag in (1, 0))
        per_coded, per_uncoded = single(1) / max(len(coded), 1), single(1) / max(len(uncoded), 1)
        energies = [energy * (gain * gain / max(len(around), 1)), split_energy * (gain * gain * per_coded)]
        residuals = [
            single(sum((n.recent for n in nodes), np.zeros(3))) * (per_node / 256)
            for nodes, per_node in [(coded, per_coded), (uncoded, per_uncoded), ([node], 1)]
        ]
        xs = [
            *log2(np.concatenate(energies) + 0.0004) * 0.17 + 0.7,
            *log2(np.concatenate(residuals) + 0.01) * 0.25 + 1,
            log2(weight) * 0.2 - 0.5,
            log2(step) * 0.3 - 1.5,
            *slope,
            *node.mean / 64 - 2,
            node.log_variance / 4096,
            sum(n.log_variance for n in coded) * (per_coded / 4096),
            steepness / contrast * 0.25,
            abs(direction[0]) * contrast,
            2 * node.lower / weight - 1,
            length * per_side,
            len(around) * single(0.08),
            len(coded) * single(0.16),
            clamp(level.bit, -3, 12) * single(0.16),
            *self.history_inputs,
        ]
        inputs |= dict(enumerate(fixed(xs), 8 * self.reach)) | {8 * self.reach + 42 + max(level.bit, 0) % 3: 4096}
        split = SimpleNamespace(node=node, gain=gain, activity=activity, slope=slope, inputs=inputs, taps=taps)
        split.residual = np.zeros(3, single)
        if self.reference:
            self.reference.describe(split, around, self.reach)
        return self.run(split)

    def run(self, split):
        """A copy of the split, with the network's outputs."""
        output = self.network.forward(split.inputs)
        filters = output[self.heads :][: 4 * self.reach].reshape(2, -1)[[0, 1, 1]]
        spatial = single(wrap((filters * split.taps).sum(1), np.int32)) * (split.activity / 2**25)
        split = SimpleNamespace(**vars(split) | {"output": output.tolist(), "spatial": spatial})
        if self.reference:
            old_spatial = single(wrap((filters * split.old_taps).sum(1), np.int32)) * (split.old_activity / 2**25)
            split.detail, split.trust = split.old - old_spatial, single(output[self.trust :][[0, 1, 1]] + 3072) / 4096
            split.spatial = spatial + split.trust * split.detail
        return split

    def predict(self, split, c):
        predicted = split.spatial[c]
        for p, e in earlier(c):
            predicted += (split.output[p] * split.slope[p] + split.output[3 + p] * 0.25) * split.residual[e] * 2**-12
        return predicted

    def gradient(self, split, g):
        t = (single(g) * split.activity / 32768)[:, None] * single(split.taps)
        gradient = np.zeros(len(split.output), np.int64)
        filters = np.concatenate([t[0], t[1] + t[2]])
        if self.reference:
            s = (single(g) * split.old_activity * split.trust / 32768)[:, None] * single(split.old_taps)
            filters -= np.concatenate([s[0], s[1] + s[2]])
            of_trust = single(g) * split.detail
            gradient[self.trust :][:2] = fixed([of_trust[0] / 4, (of_trust[1] + of_trust[2]) / 4])
        gradient[self.heads :][: 4 * self.reach] = fixed(filters)
        for p, (e, c) in enumerate(PAIRS):
            gradient[[p, 3 + p]] = fixed(g[c] * split.residual[e] * 0.25 * single([split.slope[p], 0.25]))
        return gradient

    def remember(self, split, coefficient, variance):
        node, size = split.node, np.minimum(abs(split.residual), 100)
        node.difference = (np.clip(coefficient * (1 / split.gain), -1024, 1024) + 3072) - 3072
        node.recent = (0.6 * 256 * size + 0.4 * single(node.recent)).astype(int)
        node.coded, node.log_variance = 1, int(fixed(log2(variance + 0.002) * 0.25 + 1))
        error = np.clip(coefficient - split.spatial, -100, 100)
        damping = 1 / (1 + 0.25 * dot(error, error))
        self.residual += size
        self.activity += split.activity
        self.stage_splits += 1
        self.energy += error * error * damping
        self.products += np.array([error[e] * error[c] * damping for e, c in PAIRS])


def decode_frames(still, inter, frames, rate=None):
    """Yields the colours of each frame, given as its keys and its payload. Without a rate they are exact."""
    weights, past = PlainWeights("exact" if rate is None else "split", still, inter), None
    base = 4 if rate is None else base_of(rate)
    for keys, payload in frames:
        bits = PlainBits(payload)
        predicted = past is not None and bits.bit(0)
        sums = moved_colours(bits, past.keys, past.colours, keys) if predicted else None
        tensors, network = weights.open(bits, predicted)
        decoder = ExactDecoder(tensors, payload) if rate is None else LossyDecoder(still.tensors | tensors, payload)
        decoder.bits, decoder.network = bits, network
        decoder.reference = Reference(sums, base / past.step) if predicted else None
        yield decoder.decode(keys) if rate is None else decoder.decode(keys, rate)
        step = min(base, past.step + 0.25 * (base - past.step)) if predicted else base
        past = SimpleNamespace(keys=keys, colours=decoder.colours.clip(-256, 512), step=step)


def base_of(rate):
    n = min(math.floor(rate), 11)
    ratio = STEPS[n + 1] / STEPS[n]
    for _ in range(10):
        ratio = math.sqrt(ratio)
    return STEPS[n] * math.prod([ratio] * round(1024 * (rate - n)))


class LossyDecoder(Predictor):
    trust = 54

    def __init__(self, tensors, payload, second_payload=None):
        super().__init__(tensors, "split", 56)
        self.second_payload = second_payload
        _, self.rd_lambda, self.step_exponent, self.quiet_variance, self.states = tensors["split.settings"][:5]
        self.tensors, self.bits, self.state = tensors, PlainBits(payload), 0

    def decode(self, keys, rate):
        base = base_of(rate)
        length = clamp(14 - int(base).bit_length(), 7, 13)
        self.base = single(base)
        points = self.decode_tree(keys, [self.bits.plain(length) * 256 / 2**length for _ in CHANNELS], self.stage)
        if self.second_payload:
            half = len(points.nodes) // 2
            lanes = (self.bits, points.nodes[:half]), (PlainBits(self.second_payload), points.nodes[half:])
            points.nodes = [point for bits, nodes in lanes for point in self.decode_lane(bits, points, nodes)]
        colours = np.array([point.mean for point in points.nodes])
        if len(colours) < len(keys):
            colours = self.reference.fill_in(points.nodes)
        elif "smoothing.0" in self.tensors:
            network = PlainNetwork(self.tensors, "smoothing")
            moves = np.array([self.move(network, points, point) for point in points.nodes])
            colours += single([self.bits.plain(3) / 4 for _ in CHANNELS]) * moves
        self.colours = colours
        y, u, v = colours.T
        r = y - 0.00015150072 * u + 1.5747653 * v - 201.55057
        g = y - 0.18728022 * u - 0.46812463 * v + 83.89182
        return np.column_stack([r, g, y + 1.8556097 * u + 0.00010573998 * v - 237.53157])

    def ends_early(self, nodes, children):
        if self.second_payload:
            n = len(children.nodes)
            return children.bit % 3 == 2 and children.bit > 0 and n > 1 and len(children.keys) <= 32 * n
        return self.reference and nodes >= 1024 and not self.bits.bit(512)

    def decode_lane(self, bits, children, nodes):
        layers = {f"split.{k}": weights.astype(np.int16) for k, weights in enumerate(self.network.weights)}
        lane = LossyDecoder(self.tensors | layers, self.second_payload)
        lane.bits, lane.base, lane.network.updates = bits, self.base, self.network.updates
        return lane.decode_levels(Level(children.keys, children.bit, nodes), lane.stage).nodes

    def stage(self, level, nodes):
        steps = [self.base * exp2(self.step_exponent * (1 - min(log2(node.weight), 11))) for node in nodes]
        splits = [self.describe(level, node, step) for node, step in zip(nodes, steps, strict=True)]
        channels = [[self.decode_residual(split, c) for split in splits] for c in CHANNELS]
        for split, *decoded in zip(splits, *channels, strict=True):
            coefficient = np.array([channel.predicted for channel in decoded]) + split.residual
            importance = single(1.001 if any(channel.m for channel in decoded) else 0.001)
            for channel in decoded:
                importance += chance(channel.logit(channel.q, 0)) / 65536
            s = self.network.share()
            if w := min(self.network.pick(min(importance, 1) * s) * s, 64):
                self.learn(self.run(split), decoded, coefficient, single(w))
            self.remember(split, coefficient, decoded[0].variance)

    def channel(self, split, c):
        h = split.output[12 + 14 * c :]
        carried = [single(2 * size / (1 + size)) for size in abs(split.residual).tolist()]
        lv, shift = single(h[13]), single(0)
        for p, e in earlier(c):
            lv, shift = lv + split.output[6 + p] * carried[e], shift + split.output[9 + p] * carried[e]
        channel = SimpleNamespace(h=h, carried=carried, variance=exp2(lv / 512 - 4), predicted=self.predict(split, c))
        channel.logit = lambda q, i: (h[question_head(q, i)] + int(shift)) >> 2
        return channel

    def decode_residual(self, split, c):
        channel = self.channel(split, c)
        q = self.state % 2 if channel.variance > self.quiet_variance else 2
        m = i = 0
        while i < 26 and self.bits.bit(channel.logit(q, i)):
            m, i = max(2 * m, 1), i + 1
        if m > 2:
            m = m // 2 + 1 + (self.bits.bit(-96) << i - 3) + self.bits.plain(i - 3)
        if m > 0:
            offset = (clamp(channel.h[6 + q], -2048, 4096) if m == 1 else 0) - (4096 if q == 1 else 0)
            channel.opposite = self.bits.bit(channel.h[12] >> 2)
            split.residual[c] = (single(offset) / 8192 + m) * (-1 if channel.opposite != (channel.predicted < 0) else 1)
        if q < 2:
            a, b = TRELLISES[int(self.states)]
            self.state = (self.state ^ a * (self.state % 2) ^ b * (m % 2)) >> 1
        channel.q, channel.m, channel.yeses = q, m, i
        return channel

    def learn(self, split, decoded, coefficient, w):
        again, g = [self.channel(split, c) for c in CHANNELS], []
        for c, new in enumerate(again):
            d = coefficient[c] - new.predicted
            g.append(w * single(13 * float(d) / (12 * float(0.54 * self.rd_lambda + new.variance) + float(d * d))))
        gradient = self.gradient(split, g)
        for c, (old, new) in enumerate(zip(decoded, again, strict=True)):
            heads, total = gradient[12 + 14 * c :], single(0)
            for i in range(min(old.yeses + 1, 5)):
                miss = (65536 * (i < old.yeses) - chance(new.logit(old.q, i))) * (w / 65536)
                heads[question_head(old.q, i)], total = fixed(miss), total + miss
            if old.m:
                heads[12] = fixed((65536 * old.opposite - chance(new.h[12] >> 2)) * (w / 65536))
            for p, e in earlier(c):
                gradient[9 + p] = fixed(total * new.carried[e])
        self.network.learn(gradient)

    def move(self, network, points, point):
        around = points.neighbours(point, int(self.tensors["smoothing.settings"][0]))
        if not around:
            return np.zeros(3, single)
        colours = {rank: n.mean - point.mean for rank, n in around.items()}
        energy = sum(colour * colour for colour in colours.values())
        activity = single(np.float64(np.sqrt(energy / len(around)) / self.base) + 0.002)
        taps, inputs, parent, key = np.zeros((3, 32), np.int64), {}, point.parent, points.keys[point.start]
        for rank, colour in colours.items():
            taps[:, rank] = colour * (4096 / (activity * self.base))
            inputs |= {2 * rank: 4096, 2 * rank + 1: taps[0, rank]}
        xs = [
            *np.float64(log2(activity)) * 0.35 + 1.3,
            *log2(parent.recent / 256 + 0.01) * 0.25 + 1,
            parent.log_variance / 4096,
            float(log2(self.base)) * 0.3 - 1.5,
            parent.coded,
            point.mean[0] / 64 - 2,
        ]
        inputs |= dict(enumerate(fixed(xs), 54)) | {64 + key % 8: 4096, 72 + (key >> 3) % 8: 4096}
        filters = network.forward(inputs).reshape(2, 32)[[0, 1, 1]]
        return single(wrap((filters * taps).sum(1), np.int32)) * (activity / 2**26) * self.base


def question_head(q, i):
    return 3 * i + q if i < 2 else 9 + min(i - 2, 2)


class ExactDecoder(Predictor):
    def __init__(self, tensors, payload):
        super().__init__(tensors, "exact", 12)
        self.bits, self.trust = PlainBits(payload), 12 + 4 * self.reach

    def decode(self, keys):
        self.peak, points = max(self.bits.plain(16), 1), len(keys)
        totals = [self.bits.plain((self.peak * points).bit_length()) for _ in CHANNELS]
        self.sums = {(0, points): totals}  # by a node's start and end
        g, r, b = (total / points / self.peak * 255 for total in totals)
        self.decode_tree(keys, [g, r - g + 128, b - g + 128], self.stage)
        values = np.array([self.sums[point, point + 1] for point in range(points)])
        g, r, b = single(values.T) * single(255 / max(values.max(), 1))
        self.colours = np.column_stack([g, r - g + 128, b - g + 128])
        return values[:, [1, 0, 2]]

    def stage(self, level, nodes):
        for node in nodes:
            self.decode_split(self.describe(level, node, single(4)), node)

    def decode_split(self, split, node):
        unit = node.lower * node.upper / node.weight / float(split.gain) * self.peak / 255
        coefficient, scale, surprise, g, widen = np.zeros((5, 3), single)
        lower_sums = self.sums[node.start, node.start + node.lower] = []
        upper_sums = self.sums[node.start + node.lower, node.end] = []
        for c, total in enumerate(self.sums[node.start, node.end]):
            zero = total * node.upper / node.weight + (float(coefficient[0]) * unit if c else 0)
            predicted, ls = self.predict(split, c), single(split.output[6 + c])
            for p, e in earlier(c):
                ls += split.output[9 + p] * surprise[e]
            scale[c] = exp2(clamp(ls / 1024 - 1, -14, 14))
            least, most = max(total - node.lower * self.peak, 0), min(total, node.upper * self.peak)
            found = self.search(least, most, zero + float(predicted) * unit, float(scale[c]) * unit)
            lower_sums.append(total - found)
            upper_sums.append(found)
            coefficient[c] = (found - zero) / unit
            split.residual[c] = coefficient[c] - predicted
            surprise[c] = float(min(log2(1 + abs(split.residual[c]) / scale[c]), 4)) / 2 - 0.4

            lowest = single(-1e9 if found == least else (found - 0.5 - zero) / unit)
            highest = single(1e9 if found == most else (found + 0.5 - zero) / unit)
            a, b = float((lowest - predicted) / scale[c]), float((highest - predicted) / scale[c])
            mass = max(distribution(b) - distribution(a), 0) + 1e-13
            g[c] = clamp((density(a) - density(b)) / mass, -2, 2) / float(scale[c])
            widen[c] = clamp(0.7 * (a * density(a) - b * density(b)) / mass, -1, 5)
        self.remember(split, coefficient, scale[0] * scale[0])
        if self.network.pick(self.network.share()):
            gradient = self.gradient(split, g)
            gradient[6:12] = fixed([*widen, *(widen[c] * surprise[e] for e, c in PAIRS)])
            self.network.learn(gradient)

    def search(self, least, most, mean, spread):
        below, above, ups, downs = 0, 1, 0, 0
        stride, cut = 1 + int(min(spread, 1e9)), int(clamp(mean, least, most))
        while least < most:
            cut = least + (most - least) // 2 if ups and downs else clamp(cut, least, most - 1)
            mass = distribution((cut + 0.5 - mean) * (1 / spread))
            odds = (above - mass + 1e-13) / (above - below + 2e-13)
            if self.bits.bit(log_odds(clamp(int(odds * 65536), 0, 65535))):
                least, below, cut, ups = cut + 1, mass, cut + stride, ups + 1
            else:
                most, above, cut, downs = cut, mass, cut - stride, downs + 1
            if 1 < ups + downs < 32:
                stride *= 2
        return least


def distribution(t):
    u = t / math.sqrt(t * t + 6)
    return 0.5 + u * (0.9375 + u * u * (0.1875 * u * u - 0.625))


def density(t):
    v = 6 / (t * t + 6)
    return 0.38273277 * v * v * v * math.sqrt(v)
