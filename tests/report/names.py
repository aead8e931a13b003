"""Short names and functions, of kernels in the forms that the demangler gives for each library."""

from support import by_name, check, contains, done, equal, report, report_json
from written_run import Run

ITERATOR = "at::TensorIteratorBase&"
BF16 = "c10::BFloat16"


def twice(kernel, argument):
    return f"void {kernel}<{argument}>({argument})"


def kokkos(functor):
    policy = "Kokkos::RangePolicy<Kokkos::Cuda>, Kokkos::Cuda"
    launcher = "Kokkos::Impl::cuda_parallel_launch_local_memory"
    return twice(launcher, f"Kokkos::Impl::ParallelFor<{functor}, {policy}> ")


def raja(body):
    policy = (
        "RAJA::policy::cuda::cuda_exec_explicit<RAJA::iteration_mapping::Direct, "
        "RAJA::cuda::IndexGlobal<(RAJA::named_dim)0, 256, 0>, 1ul, true>"
    )
    rest = f"RAJA::Iterators::numeric_iterator<long, long, long*>, {body}, long"
    return f"void RAJA::policy::cuda::impl::forall_cuda_kernel<{policy}, 1ul, {rest}>({body}, long)"


def thrust(functor):
    cub = "cub::CUB_300001_SM_900::detail::for_each"
    wrapped = f"thrust::THRUST_300001_SM_900_NS::detail::wrapped_function<{functor}, void> "
    return f"void {cub}::static_kernel<{cub}::policy_hub_t::policy_500_t, long, {wrapped}>(long)"


def vectorized(functor):
    arguments = f"{functor}, std::array<char*, 2ul> "
    return f"void at::native::vectorized_elementwise_kernel<8, {arguments}>(int, {arguments})"


def strided(functor):
    body = f"at::native::gpu_kernel_impl_nocast<{functor} >({ITERATOR}, {functor} const&)"
    return twice("at::native::elementwise_kernel", f"128, 4, {body}::{{lambda(int)#1}}")


DISPATCHED = "::{lambda()#2}::operator()() const::{lambda(float)#1}"
MULTIPLY = f"at::native::BinaryFunctor<{BF16}, at::native::binary_internal::MulFunctor<float> >"
LAUNCHER = "cuda_parallel_launch_local_memory"

# Each has its short name, and its function.
NAMES = {
    "saxpy(float, float const*, float*)": ("saxpy", "saxpy"),
    "void la::scale<double, 4>(double*)": ("scale<double, 4>", "la::scale"),
    "void (anonymous namespace)::fill<float>(float*)": ("fill<float>", "fill"),
    "triton_poi_fused_add_0": ("triton_poi_fused_add_0", "triton_poi_fused_add_0"),
    kokkos("md::Force::compute(md::System&)::{lambda(int)#2}"): (
        f"Force::compute::lambda#2 via {LAUNCHER}",
        "md::Force::compute",
    ),
    kokkos("md::Force::compute(md::System&)::{lambda(int)#1}"): (
        f"Force::compute::lambda#1 via {LAUNCHER}",
        "md::Force::compute",
    ),
    kokkos("md::Integrate<Kokkos::Cuda>"): (f"Integrate via {LAUNCHER}", "md::Integrate"),
    raja("hydro::advect(hydro::Mesh const&, double)::{lambda(long)#3}"): (
        "advect::lambda#3 via forall_cuda_kernel",
        "hydro::advect",
    ),
    raja("hydro::advect(hydro::Mesh const&, double)::{lambda(long)#11}"): (
        "advect::lambda#11 via forall_cuda_kernel",
        "hydro::advect",
    ),
    thrust("square"): ("square via static_kernel", "square"),
    thrust("main::{lambda(int)#1}"): ("main::lambda#1 via static_kernel", "main"),
    vectorized(f"at::native::FillFunctor<{BF16}>"): (
        "FillFunctor [BFloat16] via vectorized_elementwise_kernel",
        "at::native::FillFunctor",
    ),
    vectorized("at::native::FillFunctor<long>"): (
        "FillFunctor [long] via vectorized_elementwise_kernel",
        "at::native::FillFunctor",
    ),
    vectorized(f"at::native::tanh_kernel_cuda({ITERATOR}){DISPATCHED}"): (
        "tanh_kernel_cuda::lambda#2#1 via vectorized_elementwise_kernel",
        "at::native::tanh_kernel_cuda",
    ),
    strided(MULTIPLY): (
        "MulFunctor via elementwise_kernel",
        "at::native::binary_internal::MulFunctor",
    ),
    "void at::native::reduce_kernel<512, at::native::ReduceOp<float, "
    "at::native::sum_functor<float>::operator()(at::TensorIterator&)::{lambda(float)#1}> >(int)": (
        "sum_functor::lambda#1 via reduce_kernel",
        "at::native::sum_functor",
    ),
    "one::step(float*)": ("step [one]", "one::step"),
    "two::step(float*)": ("step [two, float]", "two::step"),
    "two::step(double*)": ("step [two, double]", "two::step"),
}
BROKEN = "f<", "f(", ">)(<", "::(", "f<{lambda>()", "<" * 9999, "f<" * 99 + ">" * 99 + "()", "()"


def run_of(folder, names):
    run = Run(folder)
    for name in names:
        run.launch(name, 1000)
    return run.save()


def test_forms():
    folder = run_of("forms", NAMES)
    data = report_json(folder)
    for name, kernel in by_name(data["kernels"]).items():
        equal(NAMES[name][0], (kernel["short_name"], kernel["function"]), NAMES[name])
    compute = by_name(data["functions"])["md::Force::compute"]
    equal("a function has its lambdas", (compute["kernels"], compute["launches"]), (2, 2))
    text = report("--by", "function", "--top", "0", folder).stdout
    equal("and one row", text.count("hydro::advect"), 1)
    found = report_json("--kernel", "advect::lambda#3", folder)["kernels"]
    equal("--kernel takes a short name", len(found), 1)
    contains("--full-names has all", report("--full-names", folder).stdout, "md::System&")


def test_many_lambdas():
    names = [
        raja(f"part{i % 2}::advect(Mesh<{i % 3}>&)::{{lambda(long)#{i // 6}}}") for i in range(102)
    ]
    shorts = {kernel["short_name"] for kernel in report_json(run_of("many", names))["kernels"]}
    equal("102 lambdas have 102 names", len(shorts), 102)
    check("which are short", max(map(len, shorts)) < 60, shorts)


def test_broken():
    kernels = report_json(run_of("broken", BROKEN))["kernels"]
    equal("broken names stay distinct", len({k["short_name"] for k in kernels}), len(BROKEN))


test_forms()
test_many_lambdas()
test_broken()
done()
