/* Decodes the custom calls for linear algebra, from one table of their names and signatures. */
#include "hlo/library_call.h"

#include "base/integer.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* An array is spelled as its type and then a letter for each dimension after the batch. The types
 * are T, that of the first operand, R and C, its real and complex kin, and I, which is s32. A
 * letter takes the first size that it meets, except that k is min(m, n), p is n - 1, and u and v
 * are the widths of U and V. A result starts with a letter for its role, from `role_letters`. */
typedef struct {
    const char *target; /* LAPACK's letter for the type is '?', or '%' if real and '#' if complex */
    hlo_routine routine;
    const char *operands[HLO_MAX_LIBRARY_OPERANDS];
    const char *results[HLO_MAX_LIBRARY_RESULTS];
} signature;

static const char role_letters[HLO_RESULT_ROLE_COUNT + 1] = "-MVPLRIXYDE";

#define CHOLESKY HLO_ROUTINE_CHOLESKY, {"Tnn"}, {"MTnn", "II"}
#define LU HLO_ROUTINE_LU, {"Tmn"}, {"MTmn", "PIk", "II"}
#define QR HLO_ROUTINE_QR, {"Tmn"}, {"MTmn", "VTk"}
#define FORM_Q HLO_ROUTINE_FORM_Q, {"Tmn", "Tj"}, {"MTmn"}
#define EIGH HLO_ROUTINE_EIGH, {"Tnn"}, {"RTnn", "VRn", "II"}
#define SVD(right) HLO_ROUTINE_SVD, {"Tmn"}, {"-", "VRk", "LTmu", right, "II"}
#define TRIDIAGONAL HLO_ROUTINE_TRIDIAGONAL_SOLVE, {"Tn", "Tn", "Tn", "Tnj"}
#define APPLY_Q HLO_ROUTINE_APPLY_Q, {"Tmn", "Tj", "Trc"}, {"MTrc"}
#define PIVOTED_QR HLO_ROUTINE_PIVOTED_QR, {"Tmn", "In"}, {"MTmn", "PIn", "VTk"}
#define TRIDIAGONAL_FORM HLO_ROUTINE_TRIDIAGONAL_FORM, {"Tnn"}, {"MTnn", "DRn", "ERp", "VTp", "II"}
#define REAL_EIG HLO_ROUTINE_EIG, {"Rnn"}, {"XRn", "YRn", "LCnn", "RCnn", "II"}
#define COMPLEX_EIG HLO_ROUTINE_EIG, {"Cnn"}, {"VCn", "LCnn", "RCnn", "II"}

static const signature signatures[] = {
    {"lapack_?potrf_ffi", CHOLESKY},
    {"cusolver_potrf_ffi", CHOLESKY},
    {"cu_cholesky_update_ffi", HLO_ROUTINE_CHOLESKY_UPDATE, {"Tnn", "Tn"}, {"MTnn", "-"}},
    {"lapack_?trsm_ffi", HLO_ROUTINE_TRIANGULAR_SOLVE, {"Tjj", "Tmn"}, {"MTmn"}},
    {"lapack_?gtsv_ffi", TRIDIAGONAL, {"-", "-", "-", "MTnj", "II"}},
    {"cusparse_gtsv2_ffi", TRIDIAGONAL, {"MTnj"}},
    {"tridiagonal_solve_perturbed_ffi", TRIDIAGONAL, {"MTnj"}},
    {"cu_tridiagonal_solve_perturbed", TRIDIAGONAL, {"MTnj"}},
    {"lapack_?getrf_ffi", LU},
    {"cusolver_getrf_ffi", LU},
    {"cu_lu_pivots_to_permutation", HLO_ROUTINE_PIVOTS_TO_PERMUTATION, {"Ij"}, {"PIm"}},
    {"lapack_?geqrf_ffi", QR},
    {"cusolver_geqrf_ffi", QR},
    {"Qr", QR},
    {"lapack_?orgqr_ffi", FORM_Q},
    {"lapack_?ungqr_ffi", FORM_Q},
    {"cusolver_orgqr_ffi", FORM_Q},
    {"ProductOfElementaryHouseholderReflectors", FORM_Q},
    {"lapack_?ormqr_ffi", APPLY_Q},
    {"lapack_?unmqr_ffi", APPLY_Q},
    {"cusolver_ormqr_ffi", APPLY_Q},
    {"lapack_?geqp3_ffi", PIVOTED_QR},
    {"cuhybrid_geqp3", PIVOTED_QR},
    {"lapack_?gehrd_ffi", HLO_ROUTINE_HESSENBERG, {"Tnn"}, {"MTnn", "VTp", "II"}},
    {"lapack_?sytrd_ffi", TRIDIAGONAL_FORM},
    {"lapack_?hetrd_ffi", TRIDIAGONAL_FORM},
    {"cusolver_sytrd_ffi", TRIDIAGONAL_FORM},
    {"lapack_%gees_ffi", HLO_ROUTINE_SCHUR, {"Rnn"}, {"MRnn", "RRnn", "XRn", "YRn", "-", "II"}},
    {"lapack_#gees_ffi", HLO_ROUTINE_SCHUR, {"Cnn"}, {"MCnn", "RCnn", "VCn", "-", "II"}},
    {"lapack_%geev_ffi", REAL_EIG},
    {"lapack_#geev_ffi", COMPLEX_EIG},
    {"cuhybrid_eig_real", REAL_EIG},
    {"cuhybrid_eig_comp", COMPLEX_EIG},
    {"cusolver_geev_ffi", HLO_ROUTINE_EIG, {"Tnn"}, {"-", "VCn", "LTnn", "RTnn", "II"}},
    {"lapack_?syevd_ffi", EIGH},
    {"lapack_?heevd_ffi", EIGH},
    {"cusolver_syevd_ffi", EIGH},
    {"Eigh", HLO_ROUTINE_EIGH, {"Tnn"}, {"RTnn", "VRn"}},
    {"lapack_?gesdd_ffi", SVD("RTvn")},
    {"lapack_?gesvd_ffi", SVD("RTvn")},
    {"cusolver_gesdd_ffi", SVD("RTvn")},
    {"cusolver_gesvd_ffi", SVD("RTvn")},
    {"cusolver_gesvdj_ffi", SVD("RTnv")},
    {"cusolver_gesvdp_ffi", SVD("RTnv")},
};

static bool target_matches(const char *pattern, const char *target)
{
    for (; *pattern && *target; pattern++, target++) {
        const char *letters = *pattern == '?'   ? "sdcz"
                              : *pattern == '%' ? "sd"
                              : *pattern == '#' ? "cz"
                                                : NULL;
        if (letters ? !strchr(letters, *target) : *pattern != *target)
            return false;
    }
    return *pattern == *target;
}

static const signature *find_signature(const hlo_instruction *instruction)
{
    const char *target = instruction->attributes->custom_call_target;
    if (instruction->opcode != HLO_CUSTOM_CALL || !target)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(signatures); i++)
        if (target_matches(signatures[i].target, target))
            return &signatures[i];
    return NULL;
}

bool hlo_is_library_call(const hlo_instruction *instruction)
{
    return find_signature(instruction) != NULL;
}

typedef struct {
    const hlo_instruction *instruction;
    diagnostic *error;
    hlo_type type;
    hlo_list batch;
    int64_t sizes[128]; /* by letter, or -1 */
} decoder;

static bool refuse(const decoder *from, const char *reason)
{
    return diagnose(from->error, from->instruction->origin.where, "%s %s",
                    from->instruction->attributes->custom_call_target, reason);
}

static bool is_name_character(char character)
{
    return isalnum((unsigned char)character) || character == '_';
}

long hlo_call_option(const hlo_instruction *call, const char *name)
{
    const char *config = call->attributes->backend_config;
    for (const char *at = config; at && (at = strstr(at, name)); at++) {
        const char *value = at + strlen(name);
        if ((at > config && is_name_character(at[-1])) || is_name_character(*value))
            continue;
        value += strspn(value, " \t\r\n=");
        if (isdigit((unsigned char)*value))
            return strtol(value, NULL, 10);
        return !strncmp(value, "true", 4) ? 1 : !strncmp(value, "false", 5) ? 0 : -1;
    }
    return -1;
}

/* Which of `letters` LAPACK's option `name` is. cuSOLVER spells some as a `flag` instead, which is
 * true for the second letter and false for the first. */
static int choice(const decoder *from, const char *name, const char *letters, const char *flag)
{
    const long letter = hlo_call_option(from->instruction, name),
               is_set = flag ? hlo_call_option(from->instruction, flag) : -1;
    for (int i = 0; letters[i]; i++)
        if (letter == letters[i])
            return i;
    if (is_set >= 0)
        return is_set != 0;
    if (!from->error->failed) {
        refuse(from, "needs ");
        diagnostic_append(from->error, "a valid %s%s%s in its backend_config", name,
                          flag ? " or " : "", flag ? flag : "");
    }
    return 0;
}

/* XLA's own Eigh has a list, "lower,sort,sweeps,tolerance". Sorted eigenvalues always serve. */
static bool reads_lower_triangle(const decoder *from)
{
    const char *config = from->instruction->attributes->backend_config;
    if (config && config[0] == '"' && isdigit((unsigned char)config[1]))
        return config[1] != '0';
    return choice(from, "uplo", "UL", "lower");
}

static bool read_options(const decoder *from, hlo_library_call *call)
{
    switch (call->routine) {
    case HLO_ROUTINE_CHOLESKY:
    case HLO_ROUTINE_TRIDIAGONAL_FORM: call->lower = choice(from, "uplo", "UL", "lower"); break;
    case HLO_ROUTINE_TRIANGULAR_SOLVE:
        call->lower = choice(from, "uplo", "UL", NULL);
        call->left_side = choice(from, "side", "RL", NULL);
        call->unit_diagonal = choice(from, "diag", "NU", NULL);
        call->transpose_a = (hlo_transposition)choice(from, "trans_x", "NTC", NULL);
        break;
    case HLO_ROUTINE_TRIDIAGONAL_SOLVE:
        call->perturbs = strstr(from->instruction->attributes->custom_call_target, "perturbed");
        break;
    case HLO_ROUTINE_APPLY_Q:
        call->left_side = choice(from, "side", "RL", "left");
        call->transpose_a = choice(from, "trans", "NT", "transpose") ? HLO_ADJOINT : HLO_AS_GIVEN;
        break;
    case HLO_ROUTINE_SCHUR:
        call->omits_right = !choice(from, "mode", "NV", NULL);
        choice(from, "sort", "N", NULL);
        break;
    case HLO_ROUTINE_EIG:
        call->omits_left = !choice(from, "compute_left", "NV", "left");
        call->omits_right = !choice(from, "compute_right", "NV", "right");
        break;
    case HLO_ROUTINE_EIGH:
        call->lower = reads_lower_triangle(from);
        call->omits_right = hlo_call_option(from->instruction, "mode") == 'N';
        break;
    case HLO_ROUTINE_SVD:
        call->omits_left = call->omits_right = !choice(from, "mode", "NSA", "compute_uv");
        call->full_matrices = hlo_call_option(from->instruction, "mode") == 'A' ||
                              hlo_call_option(from->instruction, "full_matrices") == 1;
        break;
    default: break;
    }
    return !from->error->failed;
}

static bool shape_matches(decoder *from, const char *spelling, const hlo_shape *shape)
{
    const hlo_type real = hlo_real_type(from->type);
    const hlo_type type = *spelling == 'I'   ? HLO_S32
                          : *spelling == 'R' ? real
                          : *spelling == 'C' ? (real == HLO_F64 ? HLO_C128 : HLO_C64)
                                             : from->type;
    const char *letters = spelling + 1;
    REQUIRE(shape->type == type && shape->sizes.count == from->batch.count + (int)strlen(letters));
    REQUIRE(hlo_list_equal((hlo_list){shape->sizes.items, from->batch.count}, from->batch));
    for (int i = 0; letters[i]; i++) {
        int64_t *size = &from->sizes[(int)letters[i]];
        const int64_t given = shape->sizes.items[from->batch.count + i];
        REQUIRE(*size < 0 || *size == given);
        *size = given;
    }
    return true;
}

static bool check_shape(decoder *from, const char *spelling, const hlo_shape *shape,
                        const char *kind, int position)
{
    if (shape_matches(from, spelling, shape))
        return true;
    refuse(from, "cannot have ");
    return diagnostic_append(from->error, "%s as %s %d",
                             hlo_shape_string(from->instruction->parent->module->memory, shape),
                             kind, position);
}

static int count_spellings(const char *const *spellings, int limit)
{
    int count = 0;
    while (count < limit && spellings[count])
        count++;
    return count;
}

static bool check_operands(decoder *from, const signature *form, hlo_library_call *call)
{
    const hlo_instructions operands = from->instruction->operands;
    if (operands.count != count_spellings(form->operands, COUNT_OF(form->operands)))
        return refuse(from, "has the wrong number of operands");

    const hlo_shape *first = operands.items[0]->shape;
    const hlo_type real = hlo_real_type(first->type);
    if (form->operands[0][0] != 'I' && real != HLO_F32 && real != HLO_F64)
        return refuse(from, "takes only f32, f64, c64 and c128");
    call->batch_rank = (int)maximum(first->sizes.count + 1 - (int)strlen(form->operands[0]), 0);
    from->type = first->type;
    from->batch = (hlo_list){first->sizes.items, call->batch_rank};
    for (int i = 0; i < operands.count; i++)
        TRY(check_shape(from, form->operands[i], operands.items[i]->shape, "operand", i));
    return true;
}

static bool check_results(decoder *from, const signature *form, hlo_library_call *call)
{
    const hlo_shape *shape = from->instruction->shape;
    call->result_count = count_spellings(form->results, HLO_MAX_LIBRARY_RESULTS);
    if (call->result_count != (hlo_is_tuple(shape) ? shape->elements.count : 1))
        return refuse(from, "has the wrong number of results");

    int64_t *size = from->sizes;
    size['k'] = minimum(size['m'], size['n']);
    size['p'] = maximum(size['n'] - 1, 0);
    size['u'] = size[call->full_matrices ? 'm' : 'k'];
    size['v'] = size[call->full_matrices ? 'n' : 'k'];

    /* gesvd takes a wide matrix as the transpose of a tall one, so U and V^H change places. */
    const bool swaps =
        call->routine == HLO_ROUTINE_SVD && hlo_call_option(from->instruction, "transposed") == 1;
    for (int i = 0; i < call->result_count; i++) {
        const char *spelling = form->results[swaps && (i == 2 || i == 3) ? 5 - i : i];
        call->shapes[i] = hlo_is_tuple(shape) ? shape->elements.items[i] : shape;
        if (!hlo_is_array(call->shapes[i]))
            return refuse(from, "gives only arrays");
        if (*spelling == '-' || (*spelling == 'L' && call->omits_left) ||
            (*spelling == 'R' && call->omits_right))
            continue;
        call->roles[i] = (hlo_result_role)(strchr(role_letters, *spelling) - role_letters);
        call->right_is_adjoint |= !strcmp(spelling, "RTvn");
        call->packs_pairs |= call->routine == HLO_ROUTINE_EIG && spelling[1] == 'T';
        TRY(check_shape(from, spelling + 1, call->shapes[i], "result", i));
    }
    return true;
}

/* What the letters of a signature cannot say. */
static bool sizes_agree(const decoder *from, const hlo_library_call *call)
{
    const int64_t *size = from->sizes;
    switch (call->routine) {
    case HLO_ROUTINE_TRIANGULAR_SOLVE: return size['j'] == size[call->left_side ? 'm' : 'n'];
    case HLO_ROUTINE_PIVOTS_TO_PERMUTATION: return size['m'] >= size['j'];
    case HLO_ROUTINE_FORM_Q: return size['m'] >= size['n'] && size['n'] >= size['j'];
    case HLO_ROUTINE_APPLY_Q:
        return size['m'] == size[call->left_side ? 'r' : 'c'] && size['j'] <= size['k'];
    case HLO_ROUTINE_HESSENBERG:
        return hlo_call_option(from->instruction, "low") == 1 &&
               hlo_call_option(from->instruction, "high") == size['n'];
    default: return true;
    }
}

bool hlo_decode_library_call(const hlo_instruction *instruction, hlo_library_call *call,
                             diagnostic *error)
{
    const signature *form = find_signature(instruction);
    if (!form)
        return diagnose(error, instruction->origin.where, "this is not a call for linear algebra");

    decoder from = {.instruction = instruction, .error = error};
    memset(from.sizes, -1, sizeof from.sizes);
    *call = (hlo_library_call){.routine = form->routine};
    TRY(read_options(&from, call));
    TRY(check_operands(&from, form, call));
    TRY(check_results(&from, form, call));
    return sizes_agree(&from, call) || refuse(&from, "has arrays whose sizes do not agree");
}
