# Given as CMAKE_TOOLCHAIN_FILE, this has liboqs build only the parameter sets that we call.
# It also loses some of their fast code, so take no measurement with it.
set(OQS_MINIMAL_BUILD
    KEM_bike_l1
    KEM_bike_l3
    KEM_bike_l5
    KEM_frodokem_640_aes
    KEM_frodokem_640_shake
    KEM_frodokem_976_aes
    KEM_frodokem_976_shake
    KEM_frodokem_1344_aes
    KEM_frodokem_1344_shake
    KEM_classic_mceliece_348864f
    KEM_classic_mceliece_460896f
    KEM_classic_mceliece_6688128f
    KEM_classic_mceliece_6960119f
    KEM_classic_mceliece_8192128f
    KEM_ml_kem_512
    KEM_ml_kem_768
    KEM_ml_kem_1024
    KEM_ntruprime_sntrup761
    SIG_falcon_512
    SIG_falcon_1024
    SIG_mayo_1
    SIG_uov_ov_Ip_pkc
    CACHE STRING "")

