dist_bin_SCRIPTS +=
