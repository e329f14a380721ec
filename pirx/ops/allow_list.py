"""The library functions that a `call` op may name. A file can name no others, so it stays data.

Each is pure: given arrays, numbers and text, it reads no file, draws no random number and changes no setting.
"""

from __future__ import annotations

import functools
import pkgutil
import sys
from collections.abc import Callable
from types import MethodType
from typing import Any

import numpy as np

from pirx.errors import MissingDependencyError, OperandError
from pirx.ops.generators import pure_form
from pirx.ops.object_forms import PURE_FORMS

_TRANSFORMS = "fft fft2 fftn hfft ifft ifft2 ifftn ihfft irfft irfft2 irfftn rfft rfft2 rfftn"
_NAMES = {
    "cmath": "acos acosh asin asinh atan atanh cos cosh isclose log10 sin sinh tan tanh",
    "numpy": """allclose argmax argmin argpartition argsort array_equiv asarray_chkfinite average bincount convolve
        corrcoef correlate cov cumprod cumulative_prod delete digitize einsum geomspace gradient histogram histogram2d
        histogram_bin_edges histogramdd i0 insert interp intersect1d isclose isin kaiser lexsort linspace logspace max
        median min nan_to_num nancumprod nancumsum nanmax nanmean nanmedian nanmin nanpercentile nanprod nanquantile
        nanstd nansum nanvar packbits pad partition percentile poly polyadd polyder polydiv polyfit polyint polymul
        polysub prod quantile real_if_close repeat roots round searchsorted setdiff1d setxor1d sinc sort sort_complex
        std union1d unique unwrap vander var""",
    "numpy.fft": _TRANSFORMS,
    "numpy.lib.scimath": "arccos arcsin arctanh log log10 log2 logn power sqrt",
    "numpy.linalg": """cholesky cond det eig eigh eigvals eigvalsh inv lstsq matrix_norm matrix_power matrix_rank norm
        pinv qr slogdet solve svd svdvals tensorinv tensorsolve vector_norm""",
    **{
        f"numpy.polynomial.{module}": " ".join(stem + name for name in ("der", "fit", "int", "roots", "val", "vander"))
        for module, stem in (("chebyshev", "cheb"), ("hermite", "herm"), ("laguerre", "lag"), ("legendre", "leg"))
    },
    "numpy.polynomial.polynomial": "polyadd polyder polydiv polyfit polyfromroots polyint polymul polyroots polyval",
    "scipy.fft": f"""{_TRANSFORMS} dct dctn dst dstn fftfreq fftshift fht fhtoffset hfft2 hfftn idct idctn idst idstn
        ifftshift ifht ihfft2 ihfftn next_fast_len prev_fast_len rfftfreq""",
    "scipy.fftpack": "dct dctn dst dstn fft fft2 fftn idct idctn idst idstn ifft ifft2 ifftn irfft rfft",
    "scipy.integrate": "cumulative_simpson cumulative_trapezoid romb simpson trapezoid",
    "scipy.interpolate": "bisplev griddata interpn krogh_interpolate pchip_interpolate splev splint splrep sproot",
    "scipy.linalg": """bandwidth block_diag cdf2rdf cho_factor cho_solve cho_solve_banded cholesky cholesky_banded
        circulant companion convolution_matrix coshm cosm cossin det dft diagsvd eig eig_banded eigh eigh_tridiagonal
        eigvals eigvals_banded eigvalsh eigvalsh_tridiagonal expm expm_cond expm_frechet fiedler fiedler_companion
        fractional_matrix_power hadamard hankel helmert hessenberg hilbert inv invhilbert invpascal ishermitian
        issymmetric khatri_rao ldl leslie logm lstsq lu lu_factor lu_solve matmul_toeplitz matrix_balance norm
        null_space ordqz orth orthogonal_procrustes pascal pinv pinvh polar qr qr_delete qr_insert qr_multiply
        qr_update qz rq rsf2csf schur signm sinhm sinm solve solve_banded solve_circulant solve_continuous_are
        solve_continuous_lyapunov solve_discrete_are solve_discrete_lyapunov solve_sylvester solve_toeplitz
        solve_triangular solveh_banded sqrtm subspace_angles svd svdvals tanhm tanm toeplitz""",
    "scipy.ndimage": """affine_transform binary_closing binary_dilation binary_erosion binary_fill_holes
        binary_hit_or_miss binary_opening binary_propagation black_tophat center_of_mass convolve convolve1d correlate
        correlate1d distance_transform_bf distance_transform_cdt distance_transform_edt extrema fourier_ellipsoid
        fourier_gaussian fourier_shift fourier_uniform gaussian_filter gaussian_filter1d gaussian_gradient_magnitude
        gaussian_laplace generate_binary_structure grey_closing grey_dilation grey_erosion grey_opening histogram
        iterate_structure label laplace map_coordinates maximum maximum_filter maximum_filter1d maximum_position mean
        median median_filter minimum minimum_filter minimum_filter1d minimum_position morphological_gradient
        morphological_laplace percentile_filter prewitt rank_filter rotate shift sobel spline_filter spline_filter1d
        standard_deviation sum sum_labels uniform_filter uniform_filter1d variance watershed_ift white_tophat zoom""",
    "scipy.optimize": "linear_sum_assignment nnls",
    "scipy.signal": """argrelmax argrelmin bessel bilinear bilinear_zpk butter buttord cheb1ord cheb2ord cheby1 cheby2
        chirp coherence convolve convolve2d correlate correlate2d correlation_lags csd cspline1d cspline1d_eval
        cspline2d czt decimate deconvolve detrend ellip ellipord envelope fftconvolve filtfilt find_peaks
        find_peaks_cwt firls firwin firwin2 freqs freqs_zpk freqz freqz_sos freqz_zpk gauss_spline gausspulse
        get_window group_delay hilbert hilbert2 iircomb iirdesign iirfilter iirnotch iirpeak istft kaiser_atten
        kaiser_beta kaiserord lfilter lfilter_zi lfiltic lombscargle medfilt medfilt2d minimum_phase oaconvolve
        order_filter peak_prominences peak_widths periodogram qspline1d qspline1d_eval qspline2d remez resample
        resample_poly savgol_coeffs savgol_filter sawtooth sepfir2d sos2tf sos2zpk sosfilt sosfilt_zi sosfiltfilt
        sosfreqz spectrogram spline_filter square stft sweep_poly symiirorder1 symiirorder2 tf2sos tf2zpk unit_impulse
        upfirdn vectorstrength welch wiener zoom_fft zpk2sos zpk2tf""",
    "scipy.signal.windows": """barthann bartlett blackman blackmanharris bohman boxcar chebwin cosine dpss exponential
        flattop gaussian general_cosine general_gaussian general_hamming hamming hann kaiser lanczos nuttall parzen
        taylor triang tukey""",
    "scipy.spatial.distance": """braycurtis canberra cdist chebyshev cityblock correlation cosine dice euclidean
        hamming jaccard jensenshannon mahalanobis minkowski pdist rogerstanimoto russellrao seuclidean sokalsneath
        sqeuclidean squareform yule""",
    "scipy.special": """comb diric factorial factorial2 factorialk h1vp h2vp ivp jvp kvp lambertw log_softmax logsumexp
        multigammaln perm polygamma softmax softplus spherical_in spherical_jn spherical_kn spherical_yn yvp zeta""",
    "scipy.stats": """circmean circstd circvar entropy gmean hmean iqr kurtosis median_abs_deviation moment rankdata
        scoreatpercentile sem skew trim_mean variation wasserstein_distance zscore""",
    "scipy.stats.multivariate_normal": "logpdf pdf",
    **{
        f"scipy.stats.{name}": "cdf isf logcdf logpdf logsf pdf ppf sf"
        for name in ("beta", "cauchy", "chi2", "expon", "f", "gamma", "laplace", "lognorm", "norm", "t", "uniform")
    },
    **{f"scipy.stats.{name}": "cdf logpmf pmf ppf sf" for name in ("binom", "nbinom", "poisson")},
}
LISTED = {module: frozenset(names.split()) for module, names in _NAMES.items()}
WITH_UFUNCS = ("numpy", "scipy.special")
"""Every public ufunc of these is allowed too."""

_ALIASING = """asarray_chkfinite einsum histogram histogram2d histogram_bin_edges histogramdd linalg.matrix_power
    polyder polyint real_if_close"""
MAY_GIVE_AN_ARGUMENT = frozenset(f"numpy.{name}" for name in _ALIASING.split())
"""The tracer allows for that in these. For any other, a result that shares memory with an argument is a fault."""

_LISTED_ANYWHERE = frozenset().union(*LISTED.values())


def name_of(function: Any) -> str | None:
    """The dotted name under which `function` is allowed. It imports nothing."""
    name, is_ufunc = getattr(function, "__name__", None), isinstance(function, np.ufunc)
    if type(name) is not str or name.startswith("_") or not (is_ufunc or name in _LISTED_ANYWHERE):
        return None
    for module in WITH_UFUNCS if is_ufunc else (module for module, names in LISTED.items() if name in names):
        package, _, last = module.rpartition(".")
        found = getattr(
            sys.modules.get(module) or getattr(sys.modules.get(package), "__dict__", {}).get(last), name, None
        )
        if found is function or (isinstance(function, MethodType) and found == function):
            return f"{module}.{name}"
    return None


def require_allowed(dotted: str) -> None:
    module, _, name = dotted.rpartition(".")
    if name in LISTED.get(module, ()) or dotted in PURE_FORMS or pure_form(dotted):
        return
    is_public = module in WITH_UFUNCS and not name.startswith("_")
    if not is_public or not isinstance(vars(_imported(module, dotted)).get(name), np.ufunc):
        raise OperandError(f"{dotted!r:.80} is not one of the library functions that a program may call")


@functools.cache
def resolve(dotted: str) -> Callable[..., Any]:
    require_allowed(dotted)
    module, _, name = dotted.rpartition(".")
    function: Callable[..., Any] | None = (
        PURE_FORMS.get(dotted) or pure_form(dotted) or getattr(_imported(module, dotted), name, None)
    )
    if function is None:
        raise MissingDependencyError(f"the program calls `{dotted}`, which the installed version lacks")
    return function


def _imported(module: str, dotted: str) -> Any:
    try:
        return pkgutil.resolve_name(module)  # the methods of a distribution are listed under its name
    except (ImportError, AttributeError):
        raise MissingDependencyError(f"the program calls `{dotted}`, which needs SciPy: pip install scipy") from None
