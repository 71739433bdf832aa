"""The pass: rows in, the Gram matrix of [1, X, Y] out, as exact as the input allows.

A run of rows is packed block by block and multiplied tile by tile, in the cheapest of three ways
that proves good enough:

fast      Shift each column to near its mean and multiply in float64. kernel/check.pyx judges the
          result.
deflated  As fast, but a few weak columns (a target with R² near 1, a redundant regressor) are
          first replaced by their residuals on the others, computed in double-double. Adding the
          fitted part back afterwards is exact.
exact     Error-free products, about a shift that subtracts without rounding. Only a row of
          overwhelming weight overrules that.

A short prefix of the run picks the way, so a hard problem is rarely read twice. Each choice
depends on the run's own rows alone, never on threads or on other runs.
"""

cimport cython
from cpython.ref cimport PyObject
from libc.math cimport fabs
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from fastols.kernel.block cimport Block
from fastols.kernel.check cimport Check
from fastols.kernel.dd cimport at, dd, divide
from fastols.kernel.deflation cimport Deflation
from fastols.kernel.isa cimport round_up, tiles
from fastols.kernel.pack cimport Rows, Span, part_of, span_of

cpdef enum:
    FEW_RUNS = 16  # that can be read where they lie, even if their rows are mixed

cdef enum:
    SHORT_RUN = 2048  # rows; below this the check costs more than exact products do
    SHORT_WORK = 1 << 26  # rows times columns², from which even fewer rows are worth the check
    SAMPLE = 16  # rows averaged for a shift
    WIDE = 256  # columns, from which a factorisation costs more than packing a prefix again
    LEAD_BYTES = 16 * 1024  # narrow blocks are fetched this far ahead, to cover the latency

cdef double MARGIN = 1e-3  # the fast way may lose three digits
cdef double SWAMPED = 1e-9  # the share of a sum of squares that is left about the mean
cdef double TINY = 1e-290  # the smallest sum of squares whose low word does not underflow


def gram(Rows rows, const int64_t[::1] index, const int64_t[::1] bounds, double[:, ::1] tally,
         double[:, ::1] origin, double[:, :, ::1] sums, bint exact, bint centred,
         int64_t targets=0):
    """Write the moments of each run of rows, bounds[k] to bounds[k + 1] of `index`.

    The outputs start at zero and are laid out as in state/table.py. Returns False, with them
    unfinished, on a value that is not finite or too large, or a weight that is not positive.
    The last columns may be `targets`, on which nothing will be regressed.
    """
    cdef int64_t k, count = origin.shape[0], longest = 0
    if origin.shape[1] != rows.width + 1 or bounds.shape[0] != count + 1:
        raise ValueError("the rows do not match the table")
    for k in range(count):
        longest = max(longest, bounds[k + 1] - bounds[k])
    cdef Span span = span_of(rows, index)
    cdef Pass run = Pass(rows, longest, exact, centred, targets)
    cdef bint mixed = index is not None and 1 < count <= FEW_RUNS and longest >= run.shortest
    passes = []
    with nogil:
        for k in range(count):
            run.span = part_of(span, bounds[k], bounds[k + 1] - bounds[k])
            run.tally, run.shift = &tally[k, 0], &origin[k, 0]
            run.hi, run.lo = &sums[k, 0, 0], &sums[k, 1, 0]
            run.begin()
            if mixed:
                with gil:
                    passes.append(run)
                    run = Pass(rows, longest, exact, centred, targets)
            else:
                if run.fast:
                    run.sweep_fast(run.span.count, NULL)
                run.finish()
    return interleave(passes) if mixed else run.clean


cdef bint interleave(list passes) except -1:
    """Let runs whose rows are mixed take turns, so that the input comes from memory only once."""
    cdef PyObject* runs[<int>FEW_RUNS]
    cdef int64_t k, count = len(passes), turn, row, first
    cdef Pass run = passes[0]
    cdef Span following = Span(NULL, 0, run.fast_rows)
    for k in range(count):
        runs[k] = <PyObject*>passes[k]
        (<Pass>runs[k]).block = run.block  # one block serves all, and stays in the cache
    with nogil:
        while True:
            turn, first = -1, run.rows.count
            for k in range(count):
                row = (<Pass>runs[k]).next_row()
                if row < first:
                    turn, first = k, row
            if turn < 0:
                break
            # Each turn uses up one block of the input, so it fetches one, a round ahead.
            following.first = max(following.first + run.fast_rows, first + count * run.fast_rows)
            following.count = max(0, min(run.fast_rows, run.rows.count - following.first))
            (<Pass>runs[turn]).sweep_fast((<Pass>runs[turn]).done + run.fast_rows, &following)
        for k in range(count):
            (<Pass>runs[k]).finish()
    return all([(<Pass>each).clean for each in passes])


@cython.final
cdef class Pass(Block):
    cdef Check check  # these two only if a run is long enough for the fast way
    cdef Deflation weak
    cdef int64_t shortest, lead
    # The current run, and how far the fast way has read and checked it
    cdef Span span
    cdef bint fast, may_round
    cdef int64_t done, checked
    cdef double* tally
    # Packed columns
    cdef double* ones
    cdef double* spare
    # One value for each column
    cdef double* zeros
    cdef char* unchecked
    cdef char* strayed

    def __cinit__(self, Rows rows, int64_t longest, bint exact, bint centred, int64_t targets):
        cdef int64_t m = self.m, i
        self.shortest = max(min(<int>SHORT_RUN, <int>SHORT_WORK // (m * m)), m + m // 2)
        if exact:
            self.shortest = longest + 1
        self.may_round = rows.weighted and centred and not exact
        self.lead = self.fast_rows * (<int>LEAD_BYTES // (8 * m * self.fast_rows))
        self.ones, self.spare = self.doubles(self.pitch), self.doubles(self.pitch)
        for i in range(self.pitch):
            self.ones[i] = 1
        self.zeros = self.doubles(m)
        self.unchecked, self.strayed = <char*>self.doubles(m), <char*>self.doubles(m)
        if longest >= self.shortest:
            self.check, self.weak = Check(m, m - targets), Deflation(m)

    cdef int begin(self) except -1 nogil:
        """Choose the way from a prefix of the run."""
        cdef int64_t count = self.span.count
        cdef int64_t probe = round_up(max(count // 32, 4 * self.m), self.fast_rows)
        # A prefix is held to more than the whole, so that few runs fail at the very end.
        cdef double margin = 1.5 * MARGIN
        if 2 * probe > count:
            probe, margin = count, MARGIN
        self.fast = False
        if count >= self.shortest and self.clean:
            self.weak.count = 0
            self.guess_means(self.span)
            self.fast = self.try_fast(probe, margin, 0)
            # The factor that just failed is biased by its margin, but unless a column is all but
            # redundant it is near enough, and going on from it saves two factorisations.
            if not self.fast and self.m >= WIDE:
                self.fast = self.try_deflated(probe, margin, True)
            if not self.fast:
                self.fast = self.try_deflated(probe, margin, False)
        return 0

    cdef int finish(self) except -1 nogil:
        cdef int64_t j
        if self.fast and self.checked < self.span.count:
            self.fast = self.passes(MARGIN, 0)
        if not (self.span.count and self.clean):
            return 0
        if self.fast:
            self.weak.undo(self)
        else:
            self.reduce_exact(self.span)
        if self.may_round and self.clean and self.follow_heavy_rows():
            self.sweep_exact(self.span, False)
        for j in range(self.m):
            if not self.constant[j] and self.hi[at(self.m, j, j)] < TINY:
                # Leave a trace of values whose squares underflow, for the solver to refuse.
                self.hi[at(self.m, j, j)] = TINY
        self.tally[0], self.tally[1] = self.span.count, self.log_weight()
        return 0

    # The fast and deflated ways

    cdef int try_fast(self, int64_t rows, double margin, int64_t factored) except -1 nogil:
        """Sweep a prefix and check it. The check has `factored` so many columns already."""
        self.restart(tiles.fast_side)
        self.done, self.checked = 0, rows
        self.sweep_fast(rows, NULL)
        return self.passes(margin, factored)

    cdef int try_deflated(self, int64_t rows, double margin, bint resume) except -1 nogil:
        """Deflate the weak columns, if there are some and not too many, and try again."""
        cdef int64_t settled = self.weak.columns[0] if self.weak.count else self.m
        if not self.clean:
            return False
        self.weak.undo(self)
        if not self.weak.choose(self, self.check, margin * resume, self.check.reached * resume):
            return False
        self.settled = min(settled, self.weak.columns[0])
        cdef bint passed = self.try_fast(rows, margin, self.settled * resume)
        self.settled = 0
        return passed

    cdef int64_t next_row(self) noexcept nogil:
        """Of the input, or past its end if the fast way has no more to read."""
        if self.fast and self.clean and self.done < self.span.count:
            return self.span.index[self.span.first + self.done]
        return self.rows.count

    cdef void guess_means(self, Span span) noexcept nogil:
        """Shift by the mean of a few rows; a constant column by exactly its value."""
        cdef int64_t[SAMPLE] sample
        cdef int64_t i, j
        cdef double total
        for i in range(SAMPLE):
            # Spread by the golden ratio, which no period in the rows can follow.
            sample[i] = span.first + span.count * ((i + 1) * 40503 % 65536) // 65536
            if span.index:
                sample[i] = span.index[sample[i]]
        self.rows.pack(Span(&sample[0], 0, SAMPLE), self.zeros, NULL, self.column(1), self.pitch)
        for j in range(1, self.m):
            total = 0
            for i in range(SAMPLE):
                total += self.column(j)[i] - self.column(j)[0]
            self.shift[j] = self.column(j)[0] + total / <int>SAMPLE

    cdef int sweep_fast(self, int64_t stop, const Span* following) except -1 nogil:
        """Go on to row `stop` of the run, fetching `following` or else the run's next rows."""
        cdef double* roots = NULL
        cdef int64_t start = self.done, taken
        cdef Span part
        if self.rows.weighted:
            roots = self.spare if self.weak.count else self.block
        while self.done < min(stop, self.span.count) and self.clean:
            if not self.weak.count:
                taken = self.multiply_in_place(part_of(self.span, self.done, stop - self.done))
                self.done += taken
                if taken:
                    continue
            part = part_of(self.span, self.done, self.fast_rows)
            if roots:
                self.pack_weights(part, roots)
                tiles.root(roots, part.count)
            if self.weak.count:
                tiles.copy(self.ones, False, part.count, 0, NULL, self.block)
                self.rows.pack(part, self.zeros, NULL, self.column(1), self.pitch)
                self.weak.apply(self, part.count, roots)
            else:
                if not roots and (self.done == start or part.count < self.fast_rows):
                    tiles.copy(self.ones, False, part.count, 0, NULL, self.block)
                self.rows.pack(part, self.shift + 1, roots, self.column(1), self.pitch)
            self.done += part.count
            self.multiply(part.count, False, following[0] if following else
                          part_of(self.span, self.done + self.lead, self.fast_rows))
        return 0

    cdef int passes(self, double margin, int64_t factored) except -1 nogil:
        self.collect()
        if not self.clean:
            return False
        memcpy(self.unchecked, self.constant, self.m)
        self.weak.excuse(self, self.unchecked)
        return self.check.factor(self.hi, self.unchecked, margin, 0, factored, NULL, 0) == 0

    # The exact way

    cdef int reduce_exact(self, Span span) except -1 nogil:
        """Sweep about the first row's values, or about zero for columns that stray from them."""
        cdef int64_t j
        cdef bint strayed = self.sweep_exact(span, True)
        if strayed and self.clean:
            for j in range(1, self.m):
                if self.strayed[j]:
                    self.shift[j] = 0
            self.sweep_exact(span, False)
        return 0

    cdef bint follow_heavy_rows(self) noexcept nogil:
        """Shift to its mean each column whose spread is lost beside a heavy row, if there is one.

        That rounds the light rows by an eps of the heavy one's value, as Householder QR does. It
        gains nothing unless the moments are to be used `centred`.
        """
        cdef int64_t j
        cdef double mean
        cdef bint moved = False
        for j in range(1, self.m):
            mean = divide(dd(self.hi[j], self.lo[j]), dd(self.hi[0], self.lo[0])).hi
            if mean * self.hi[j] > (1 - SWAMPED) * self.hi[at(self.m, j, j)]:
                self.shift[j] += mean
                moved = True
        return moved

    cdef int sweep_exact(self, Span span, bint choose_shift) except -1 nogil:
        """Returns whether a subtraction may have rounded: within a factor of two, none does."""
        cdef int64_t j, start = 0
        cdef bint strayed = False
        cdef double* x
        cdef double* product
        cdef Span part
        self.restart(tiles.exact_side)
        memset(self.strayed, 0, self.m)
        while start < span.count and self.clean:
            part = part_of(span, start, self.exact_rows)
            start += part.count
            if self.rows.weighted:
                self.pack_weights(part, self.spare)
            tiles.copy(self.ones, False, part.count, 0, NULL, self.block)
            self.rows.pack(part, self.zeros if choose_shift else self.shift + 1, NULL,
                           self.column(1), self.pitch)
            for j in range(self.m):
                x = product = self.column(j)
                if choose_shift and j:
                    self.shift[j] = 0
                    if tiles.reach(x, part.count, x[0]) <= fabs(x[0]) / 8:
                        self.shift[j] = x[0]
                        tiles.copy(x, False, part.count, x[0], NULL, x)
                elif self.shift[j] and tiles.reach(x, part.count, 0) >= fabs(self.shift[j]) / 2:
                    self.strayed[j] = strayed = True
                if self.rows.weighted:
                    product = self.weighted + j * self.pitch
                    tiles.multiply(x, self.spare, part.count, product,
                                   product + self.m * self.pitch)
                self.bound[j] = tiles.bound(product, x, part.count)
                self.clean &= self.bound[j] < 1e150  # stops early at a NaN
            choose_shift = False
            self.multiply(part.count, True, part_of(span, start + self.lead, self.exact_rows))
        self.collect()
        return strayed

    cdef inline double* column(self, int64_t j) noexcept nogil:
        return self.block + j * self.pitch
